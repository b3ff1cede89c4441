// `Options::load`: options from a flat JSON object.
#include <strings.h>

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/options.h"
#include "base/text.h"

namespace graft {
namespace {

using Kind = JsonValue::Kind;

bool takes_list(const std::string& name) {
  return std::ranges::any_of(option_table(), [&](const OptionSpec& spec) {
    return strcasecmp(spec.name.c_str(), name.c_str()) == 0 && spec.type == OptionSpec::Type::list;
  });
}

std::string spelling(const std::string& name, const JsonValue& value) {
  const bool listed = value.is(Kind::list) && takes_list(name);
  std::vector<std::string> words;
  for (const JsonValue& item : listed ? value.items() : std::vector{value}) {
    if (item.is(Kind::list) || item.is(Kind::object))
      throw bad_input("the value of '{}' is a list or an object", name)
          .remedy(R"(a string or a number; a plugin's option is written "PLUGIN.NAME")");
    words.emplace_back(item.text());
  }
  return join(words, ",");
}

}  // namespace

Options& Options::load(const std::string& path) {
  const std::string text = read_text(path, "config file");
  Options found;
  auto take = [&](const JsonValue& member) {
    const std::string name(member.key());
    const size_t before = found.given_.size();
    try {
      if (found.set(name, spelling(name, member)).given_.size() == before)
        throw bad_input("the option '{}' is given twice", name).remedy("keep one of them");
    } catch (const Error& error) {
      throw error.at(member.place());
    }
  };
  try {
    for (const JsonValue& member : JsonValue::parse(text).members())
      if (!member.is(Kind::null)) take(member);
  } catch (const Error& error) {
    throw error.at(path);
  }
  for (const auto& [key, value] : found.given_) from_file_[key] = value;
  return *this;
}

}  // namespace graft
