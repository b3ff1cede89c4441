// Checks the definitions of custom ops, and keeps them.
#include <algorithm>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/fork.h"
#include "base/text.h"
#include "ops/custom.h"
#include "ops/formula.h"

namespace graft {
namespace {

struct Registry {
  ForkSafeMutex mutex;
  std::map<std::string, std::shared_ptr<const Custom>, std::less<>> ops;
};

Registry& registry() {
  static auto* const all = new Registry;  // Never destroyed: sessions may outlive `main`.
  return *all;
}

/// PyTorch writes "library::op".
std::string dotted(std::string_view name) {
  const size_t at = name.find("::");
  if (at == std::string_view::npos) return std::string(name);
  return sformat("{}.{}", name.substr(0, at), name.substr(at + 2));
}

std::string_view without_domain(std::string_view name) { return name.substr(name.rfind('.') + 1); }

void read_signature(Custom& op) {
  const std::string& text = op.texts.signature;
  const size_t arrow = text.find("->");
  std::vector<std::string> names;
  for (const std::string& part : split_list(text.substr(0, arrow))) {
    const size_t sign = part.find('=');
    names.push_back(trimmed(part.substr(0, sign)));
    if (sign == std::string::npos) {
      op.operands.push_back(names.back());
      continue;
    }
    const std::string number = trimmed(part.substr(sign + 1));
    char* end = nullptr;
    const double fallback = std::strtod(number.c_str(), &end);
    if (number.empty() || *end != '\0')
      throw bad_input("the default of '{}' must be a number, not '{}'", names.back(), number);
    op.settings.push_back(
        {names.back(), fallback, number.find_first_not_of("+-0123456789") == std::string::npos});
  }
  const char* usual = std::ranges::count(names, "y") == 0 ? "y" : "out";
  op.results = split_list(arrow == std::string::npos ? usual : text.substr(arrow + 2));
  names.insert(names.end(), op.results.begin(), op.results.end());
  for (const std::string& name : names)
    if (!is_identifier(name) || std::ranges::count(names, name) > 1)
      throw bad_input("'{}' in its signature is not a name, or comes twice", name)
          .remedy("a signature such as 'x, a, bias=0.5 -> y'");
  // A kernel's text is also given the sizes of its tensors.
  for (const std::string& name : names) {
    const size_t mark = name.rfind('_');
    if (mark == std::string::npos) continue;
    const std::string tensor = name.substr(0, mark), part = name.substr(mark + 1);
    const bool is_operand = std::ranges::count(op.operands, tensor) > 0;
    const bool is_axis = !part.empty() && part.find_first_not_of("0123456789") == std::string::npos;
    if (part == "count" ? is_operand || std::ranges::count(op.results, tensor) > 0
                        : is_operand && is_axis)
      throw bad_input("'{}' in its signature is what kernels call a size of '{}'", name, tensor)
          .remedy("another name");
  }
  if (op.operands.empty() || op.results.empty())
    throw bad_input("it needs an operand and a result").remedy("a signature such as 'x -> y'");
}

Custom::Example example_of(const std::string& type) {
  const size_t bracket = type.find('[');
  const std::optional<DType> dtype = parse_dtype(trimmed(type.substr(0, bracket)));
  const auto is_axis = [](const std::string& axis) {
    return (axis.size() == 2 && axis >= "s0" && axis <= "s3") ||
           (axis.size() < 10 && axis.find_first_not_of("0123456789") == std::string::npos);
  };
  const std::vector<std::string> axes = split_list(type.substr(bracket + 1));
  const bool is_open = !axes.empty() && axes[0] == "...";
  if (!dtype || bracket == std::string::npos ||
      !std::all_of(axes.begin() + (is_open ? 1 : 0), axes.end(), is_axis))
    throw bad_input("its example has '{}]', which is no type", type)
        .remedy("one like f32[...,s1,4], with the sizes s0 to s3");
  return {*dtype, axes};
}

void read_examples(Custom& op) {
  if (trimmed(op.texts.example).empty())
    op.examples.assign(op.operands.size(), {DType::f32, {"...", "s1"}});
  for (const std::string& type : split_list(op.texts.example, ']'))
    op.examples.push_back(example_of(type.substr(type.starts_with(',') ? 1 : 0)));
  if (op.examples.size() != op.operands.size())
    throw bad_input("its example has {} types, for the operands {}", op.examples.size(),
                    join(op.operands));
}

Custom::Rule rule_of(const Custom& op, std::string_view what, const std::string& text,
                     const std::vector<std::string>& values) try {
  if (trimmed(text).empty()) return {};
  std::vector<std::string> settings;
  for (const Custom::Setting& setting : op.settings) settings.push_back(setting.name);
  return parse_formula(text, values, settings);
} catch (const Error& error) {
  throw error.at(sformat("its {}", what));
}

}  // namespace

Custom::Custom(CustomOp given) : texts(std::move(given)) {
  try {
    texts.name = dotted(texts.name);
    if (texts.name.empty() || file_name_for(texts.name) != texts.name)
      throw bad_input("a name must be short, and of letters, digits, dots, dashes and underscores");
    read_signature(*this);
    read_examples(*this);
    decomposition = rule_of(*this, "decomposition", texts.decomposition, operands);
    type_rule = rule_of(*this, "type rule", texts.type_rule, operands);
    std::vector<std::string> all = operands;
    all.insert(all.end(), results.begin(), results.end());
    for (const std::string& result : results) all.push_back(sformat("d{}", result));
    gradient = rule_of(*this, "gradient", texts.gradient, all);
  } catch (const Error& error) {
    throw error.at(sformat("the custom op '{}'", texts.name));
  }
}

void register_custom(Custom op) {
  if (!op.decomposition && !op.has_kernel() && !op.type_rule)
    throw bad_input("the custom op '{}' has no decomposition and no kernel", op.texts.name)
        .remedy("give it one, or a type rule if a plugin's own provider computes it");
  const std::string name = op.texts.name;
  auto fresh = std::make_shared<const Custom>(std::move(op));
  const std::lock_guard lock(registry().mutex);
  registry().ops[name].swap(fresh);
}

void register_op(const CustomOp& op) { register_custom(Custom(op)); }

std::shared_ptr<const Custom> find_custom(std::string_view wanted) {
  const std::string name = dotted(wanted);
  const std::lock_guard lock(registry().mutex);
  const auto& ops = registry().ops;
  for (const std::string_view each : {std::string_view(name), without_domain(name)})
    if (const auto found = ops.find(each); found != ops.end()) return found->second;
  // Paddle's ops have no domains.
  const auto is_it = [&](const auto& entry) { return without_domain(entry.first) == name; };
  if (std::ranges::count_if(ops, is_it) != 1) return nullptr;
  return std::ranges::find_if(ops, is_it)->second;
}

std::vector<std::shared_ptr<const Custom>> all_custom() {
  const std::lock_guard lock(registry().mutex);
  std::vector<std::shared_ptr<const Custom>> all;
  for (const auto& [name, op] : registry().ops) all.push_back(op);
  return all;
}

}  // namespace graft
