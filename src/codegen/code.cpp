#include "codegen/code.h"

#include <utility>

namespace graft {

void Code::append(const std::string& text) {
  if (!text_.empty()) text_ += '\n';
  text_.append(2 * depth_, ' ').append(text);
}

void Code::block(const std::string& header, const std::function<void()>& body) {
  append(header + " {");
  ++depth_;
  scopes_.emplace_back();
  body();
  scopes_.pop_back();
  --depth_;
  append("}");
}

std::string Code::fragment(const std::function<void()>& body) {
  scopes_.emplace_back();
  body();
  scopes_.pop_back();
  return std::exchange(text_, "");
}

std::string Code::let(std::string_view type, const std::string& expression) {
  std::string name = fresh(type.starts_with('v') ? "v" : "j");
  line("const {} {} = {};", type, name, expression);
  return name;
}

std::string Code::remembered(uint64_t key, const std::function<std::string()>& make) {
  for (const auto& scope : scopes_)
    if (const auto found = scope.find(key); found != scope.end()) return found->second;
  std::string name = make();
  return scopes_.back()[key] = std::move(name);
}

std::string Code::spell(const Size& size, bool declare) {
  if (size == INT64_MIN) return "(-9223372036854775807 - 1)";
  return size.str([&](const Size::Atom& atom) {
    if (atom.kind == Size::Atom::Kind::symbol) symbols_.insert(atom.id);
    if (atom.kind != Size::Atom::Kind::quotient) return atom.name;
    auto divide = [&] {
      const bool plain = atom.divisor.is_constant() && atom.dividend.never_negative();
      const std::string dividend = spell(atom.dividend, declare);
      return sformat(plain ? "(i64)((u64)({}) / {})" : "gk_floor_div({}, {})", dividend,
                     spell(atom.divisor, declare));
    };
    return declare ? remembered(atom.hash, [&] { return let("i64", divide()); }) : divide();
  });
}

std::string Code::integer(const Size& size) { return spell(size, true); }

std::string Code::invariant(const Size& size) {
  return size.is_constant() ? size.str() : sformat("({})", spell(size, false));
}

}  // namespace graft
