#include "codegen/source.h"

#include <cctype>

#include "base/error.h"

namespace graft {

std::string fill(std::string_view pattern, const Holes& holes) {
  std::string text;
  for (size_t hole = pattern.find('$'); hole != std::string::npos; hole = pattern.find('$')) {
    text += pattern.substr(0, hole);
    size_t end = hole + 1;
    while (end < pattern.size() && (std::isalpha(pattern[end]) != 0 || pattern[end] == '_')) ++end;
    const std::string_view name = pattern.substr(hole + 1, end - hole - 1);
    const auto found = holes.find(name);
    if (found == holes.end()) throw failure("nothing fills the hole '${}' of a template", name);
    pattern.remove_prefix(end);

    const size_t line = text.rfind('\n') + 1;
    const size_t indent = std::min(text.find_first_not_of(' ', line), text.size()) - line;
    if (found->second.text.empty() && line + indent == text.size() && pattern.starts_with('\n')) {
      text.resize(line);
      pattern.remove_prefix(1);
    }
    for (const char c : found->second.text) {
      text += c;
      if (c == '\n') text.append(indent, ' ');
    }
  }
  return text += pattern;
}

}  // namespace graft
