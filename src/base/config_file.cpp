// `Options::load`: options from a flat JSON object, however an editor or a shell has saved it.
#include <iconv.h>
#include <strings.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>
#include <optional>
#include <sstream>
#include <system_error>
#include <tuple>

#include "base/error.h"
#include "base/options.h"

namespace graft {
namespace {

using Json = nlohmann::json;

constexpr size_t size_limit = 1 << 20;
constexpr const char* example = R"(one object of names and values, as in {"threads": 2})";

std::string read_bytes(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes(size_limit + 1, '\0');
  file.read(bytes.data(), std::ssize(bytes));
  if (!file.is_open() || file.bad())
    throw bad_input("cannot read the config file '{}': {}", path,
                    std::generic_category().message(errno))
        .remedy("check the path");
  bytes.resize(file.gcount());
  if (bytes.size() > size_limit)
    throw bad_input("'{}' is over 1 MiB, too large for a config file", path).remedy(example);
  return bytes;
}

/// Windows PowerShell writes UTF-16. JSON starts with ASCII, so a zero byte gives that away too.
const char* wide_encoding(std::string_view bytes) {
  if (bytes.size() < 2) return nullptr;
  if (bytes.starts_with("\xff\xfe") || bytes[1] == '\0') return "UTF-16LE";
  if (bytes.starts_with("\xfe\xff") || bytes[0] == '\0') return "UTF-16BE";
  return nullptr;
}

/// Nothing if the bytes are not in that encoding.
std::optional<std::string> to_utf8(std::string bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  std::string text(2 * bytes.size(), '\0');
  char *from = bytes.data(), *to = text.data();
  size_t unread = bytes.size(), room = text.size();
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  if (unread != 0) return std::nullopt;
  return text.substr(0, text.size() - room);
}

std::string read_text(const std::string& path) {
  const std::string bytes = read_bytes(path);
  const char* encoding = wide_encoding(bytes);
  const std::optional<std::string> text = encoding == nullptr ? bytes : to_utf8(bytes, encoding);
  // The parser would take a zero byte for the end, and ignore the rest.
  if (!text || text->find('\0') != std::string::npos)
    throw bad_input("'{}' is not text in UTF-8 or UTF-16", path).remedy("save it as UTF-8");
  return *text;
}

bool takes_list(const std::string& name) {
  return std::ranges::any_of(option_table(), [&](const OptionSpec& spec) {
    return strcasecmp(spec.name.c_str(), name.c_str()) == 0 && spec.type == OptionSpec::Type::list;
  });
}

std::string spelling(const Json& value) {
  if (value.is_array()) {
    std::vector<std::string> items;
    for (const Json& item : value) items.push_back(spelling(item));
    return join(items, ",");
  }
  if (value.is_string()) return value.get<std::string>();
  return value.is_number_float() ? sformat("{}", value.get<double>()) : value.dump();
}

/// The parser's message, less the code and position that it starts with.
std::string_view reason(const Json::exception& error) {
  std::string_view text = error.what();
  text.remove_prefix(text.find("] ") + 2);
  if (text.starts_with("parse error")) text.remove_prefix(text.find(": ") + 2);
  return text.substr(0, 200);
}

}  // namespace

Options& Options::load(const std::string& path) {
  const std::string text = read_text(path);
  std::istringstream stream(text);
  // Values are checked as they are parsed, so the stream's position tells the line.
  auto place = [&] {
    const std::streamoff consumed = stream.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in);
    const auto last = text.begin() + std::max<std::streamoff>(consumed - 1, 0);
    return sformat("{}, line {}", path, 1 + std::count(text.begin(), last, '\n'));
  };

  Options found;
  std::string name;
  auto visit = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    using Event = Json::parse_event_t;
    if (depth == 0) {
      if (event == Event::value || event == Event::array_start)
        throw bad_input("the file does not hold a JSON object").remedy(example);
    } else if (event == Event::key) {
      name = parsed.get<std::string>();
    } else if (event == Event::object_start ||
               (event == Event::array_start && (depth > 1 || !takes_list(name)))) {
      throw bad_input("the value of '{}' is a list or an object", name)
          .remedy(R"(a string or a number; a plugin's option is written "PLUGIN.NAME")");
    } else if (depth == 1 && event != Event::array_start && !parsed.is_null()) {
      const size_t before = found.given_.size();
      if (found.set(name, spelling(parsed)).given_.size() == before)
        throw bad_input("the option '{}' is given twice", name).remedy("keep one of them");
    }
    return true;
  };
  try {
    std::ignore = Json::parse(stream, visit, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    throw bad_input("this is not valid JSON: {}", reason(error)).remedy(example).at(place());
  } catch (const Error& error) {
    throw error.at(place());
  }
  for (const auto& [key, value] : found.given_) from_file_[key] = value;
  return *this;
}

}  // namespace graft
