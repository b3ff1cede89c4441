#include "import/akg/kernel.h"

#include <algorithm>

#include "base/error.h"
#include "import/akg/translators.h"

namespace graft::akg {
namespace {

using Kind = JsonValue::Kind;

/// Tensors come in lists of lists, which mean no more than one list.
std::vector<JsonValue> tensors_in(const std::optional<JsonValue>& list) {
  std::vector<JsonValue> tensors;
  if (list)
    for (const JsonValue& item : list->items())
      for (const JsonValue& tensor : item.is(Kind::list) ? item.items() : std::vector{item})
        tensors.push_back(tensor);
  return tensors;
}

std::string text_of(const std::optional<JsonValue>& object, std::string_view key) {
  const std::optional<JsonValue> found = object ? object->find(key) : std::nullopt;
  return found ? found->string() : "";
}

void read_attributes(const std::optional<JsonValue>& list, Step& step) {
  if (!list || (list->is(Kind::object) && list->members().empty())) return;
  for (const JsonValue& attribute : list->items())
    if (const std::optional<JsonValue> value = attribute.find("value"))
      step.attributes.insert_or_assign(attribute.at("name").string(), *value);
}

/// Moves the constant inputs that stand for attributes from `inputs` to the step.
void read_parameters(std::vector<JsonValue>& inputs, Step& step) {
  const auto& [least, most, parameters, position] = step.translator->signature;
  const bool is_attribute = !parameters.empty() && step.attributes.contains(parameters[0]);
  const size_t usual = most == Signature::any ? inputs.size() - (is_attribute ? 0 : 1) : most;
  if (inputs.size() <= std::max(usual, least) || inputs.size() != usual + parameters.size()) return;
  auto first = inputs.begin() + static_cast<ptrdiff_t>(std::min(position, usual));
  for (const std::string_view name : parameters) {
    const Desc desc = read_desc(*first, true);
    if (!desc.value)
      throw bad_input("the input '{}' gives the {}, so it must be a constant", desc.name, name)
          .remedy("give it a \"value\"")
          .at(first->place());
    step.attributes.insert_or_assign(
        std::string(name), desc.value->count() == 0 ? JsonValue::parse("[]") : first->at("value"));
    first = inputs.erase(first);
  }
}

class Reader {
 public:
  Kernel read(const JsonValue& json) && {
    if (const auto version = json.find("version"))
      if (version->integer() != 1 && version->integer() != 2)
        throw version->mistaken_for("version 1 or 2");
    const std::optional<JsonValue> target = json.find("target_info");
    kernel_.process = text_of(json, "process");
    kernel_.arch = text_of(target, "arch");
    kernel_.feature = text_of(target, "feature");
    for (const std::optional<JsonValue>& holder : {target, std::optional(json)})
      if (const auto flag = holder ? holder->find("enable_cce_lib") : std::nullopt)
        kernel_.vendor_library = flag->boolean();

    const std::vector<JsonValue> ops = json.at("op_desc").items();
    for (const JsonValue& input : tensors_in(json.find("input_desc"))) {
      const Desc desc = read_desc(input, false);
      kernel_.inputs.push_back(named_.contains(desc.name) ? use(input, desc) : define(input, desc));
    }
    for (const JsonValue& op : ops) kernel_.steps.push_back(read_step(op));
    for (const JsonValue& output : tensors_in(json.at("output_desc")))
      kernel_.outputs.push_back(use(output, read_desc(output, false)));
    return std::move(kernel_);
  }

 private:
  Step read_step(const JsonValue& json) {
    const std::string name = json.at("name").string();
    Step step{.place = sformat("op {} ({:.60})", kernel_.steps.size(), name)};
    try {
      step.translator = &translator_of(name);
      read_attributes(json.find("attr"), step);
      std::vector<JsonValue> inputs = tensors_in(json.find("input_desc"));
      read_parameters(inputs, step);
      step.translator->signature.check(inputs.size());
      for (const JsonValue& input : inputs) {
        Desc desc = read_desc(input, true);
        step.operands.push_back(desc.value ? add(std::move(desc)) : use(input, desc));
      }
      const std::vector<JsonValue> outputs = tensors_in(json.at("output_desc"));
      if (outputs.size() != 1)
        throw bad_input("it has one output, not {}", outputs.size()).remedy("describe just that");
      step.result = define(outputs[0], read_desc(outputs[0], false));
    } catch (const Error& error) {
      throw error.at(step.place);
    }
    return step;
  }

  TensorId add(Desc desc) {
    kernel_.tensors.push_back(std::move(desc));
    return kernel_.tensors.size() - 1;
  }

  TensorId define(const JsonValue& json, const Desc& desc) {
    if (named_.contains(desc.name))
      throw bad_input("there is already a tensor '{}'", desc.name)
          .remedy("give each result a tensor_name of its own")
          .at(json.place());
    return named_[desc.name] = add(desc);
  }

  TensorId use(const JsonValue& json, const Desc& mention) {
    try {
      const auto found = named_.find(mention.name);
      if (found == named_.end()) throw undefined(mention.name);
      merge(kernel_.tensors[found->second], mention);
      return found->second;
    } catch (const Error& error) {
      throw error.at(json.place());
    }
  }

  Error undefined(const std::string& name) const {
    return bad_input("'{}' is neither an input of the kernel nor the result of an earlier op", name)
        .remedy("check its tensor_name, and that each op comes before those that read it");
  }

  Kernel kernel_;
  std::map<std::string, TensorId> named_;
};

}  // namespace

bool looks_like_kernel(std::string_view bytes) {
  using namespace std::string_view_literals;
  const size_t start = bytes.find_first_not_of("\xef\xbb\xbf\xfe\xff\0 \t\r\n"sv);
  if (start == bytes.npos || (bytes[start] != '{' && bytes[start] != '/')) return false;
  return bytes.find("_desc\"") != bytes.npos || bytes.find("_\0d\0e\0s\0c\0\""sv) != bytes.npos;
}

Kernel read_kernel(std::string_view text) { return Reader().read(JsonValue::parse(text)); }

}  // namespace graft::akg
