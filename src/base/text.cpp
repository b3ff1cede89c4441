#include "base/text.h"

#include <iconv.h>

#include <array>
#include <cctype>
#include <cerrno>
#include <fstream>
#include <optional>
#include <sstream>
#include <system_error>

#include "base/error.h"
#include "base/system.h"

namespace graft {
namespace {

/// Windows PowerShell writes UTF-16. Our formats start with ASCII, so a zero byte tells too.
const char* wide_encoding(std::string_view bytes) {
  if (bytes.size() < 2) return nullptr;
  if (bytes.starts_with("\xff\xfe") || bytes[1] == '\0') return "UTF-16LE";
  if (bytes.starts_with("\xfe\xff") || bytes[0] == '\0') return "UTF-16BE";
  return nullptr;
}

/// Nothing if the bytes are not in that encoding.
std::optional<std::string> to_utf8(std::string bytes, const char* encoding) {
  if (encoding == nullptr) return bytes;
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

std::string with_plain_line_ends(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i)
    if (text.substr(i, 2) != "\r\n") plain += text[i] == '\r' ? '\n' : text[i];
  return plain;
}

}  // namespace

std::string decode_text(std::string_view bytes) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  const std::optional<std::string> text = to_utf8(std::string(bytes), wide_encoding(bytes));
  // A parser may take a zero byte for the end, and ignore the rest.
  if (!text || text->find('\0') != std::string::npos)
    throw bad_input("it is not text in UTF-8 or UTF-16").remedy("save it as UTF-8");
  const size_t start = text->starts_with(byte_order_mark) ? byte_order_mark.size() : 0;
  return with_plain_line_ends(std::string_view(*text).substr(start));
}

std::string read_text(const std::string& path, std::string_view what, size_t mebibyte_limit) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  for (std::array<char, 1 << 16> chunk{}; file;) {
    file.read(chunk.data(), chunk.size());
    bytes.append(chunk.data(), static_cast<size_t>(file.gcount()));
    if (bytes.size() > mebibyte_limit << 20)
      throw bad_input("'{}' is over {} MiB, too large for a {}", path, mebibyte_limit, what)
          .remedy("check that this is the file you meant");
  }
  if (!file.is_open() || file.bad())
    throw bad_input("cannot read the {} '{}': {}", what, path, system_message())
        .remedy("check the path");
  try {
    return decode_text(bytes);
  } catch (const Error& error) {
    throw error.at(path);
  }
}

std::string trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string::npos) return "";
  return std::string(text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first));
}

std::vector<std::string> split_list(const std::string& list, char separator) {
  std::vector<std::string> items;
  std::istringstream text(list);
  for (std::string item; std::getline(text, item, separator);)
    if (!trimmed(item).empty()) items.push_back(trimmed(item));
  return items;
}

std::string counted(int64_t count, std::string_view noun) {
  return sformat("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string csv_cell(const std::string& text) {
  const bool is_formula = text.find_first_of("=+-@") == 0;
  if (!is_formula && text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string cell = is_formula ? "\"'" : "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

std::string file_name_for(std::string_view text) {
  constexpr size_t longest = 100;
  std::string name;
  for (const unsigned char c : text.substr(std::max(text.size(), longest) - longest))
    if (const bool is_plain = std::isalnum(c) != 0; is_plain || !name.empty())
      name += is_plain || c == '.' || c == '-' ? static_cast<char>(c) : '_';
  return name.empty() ? "_" : name;
}

bool matches_pattern(std::string_view text, std::string_view pattern) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos) return text == pattern;
  if (!text.starts_with(pattern.substr(0, star))) return false;
  for (size_t done = star;;) {
    text.remove_prefix(done);
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    if (star == std::string_view::npos) return text.ends_with(pattern);
    done = text.find(pattern.substr(0, star));
    if (done == std::string_view::npos) return false;
    done += star;
  }
}

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

}  // namespace graft
