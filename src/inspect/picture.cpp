#include "inspect/picture.h"

#include <nlohmann/json.hpp>

namespace graft {
namespace {

constexpr std::string_view page =
#include "picture.html.inc"
    ;
constexpr std::string_view hole = "$data";

}  // namespace

std::string picture(const std::string& title, const std::string& report) {
  using Json = nlohmann::json;
  Json data = Json::parse(report);
  data["title"] = title;
  std::string text(page.substr(0, page.find(hole)));
  // Without this sign, no name can end the script that holds the data.
  for (const char c : data.dump(-1, ' ', false, Json::error_handler_t::replace))
    text += c == '<' ? std::string("\\u003c") : std::string(1, c);
  return text.append(page.substr(page.find(hole) + hole.size()));
}

}  // namespace graft
