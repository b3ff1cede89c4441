#include "import/akg/select/select.h"

#include <bit>
#include <set>

#include "base/error.h"
#include "import/akg/select/offers.h"
#include "import/akg/select/search.h"

namespace graft::akg {
namespace {

/// The answer multiplies with each independent part of a kernel. This many entries are 70 MB.
constexpr size_t most_entries = size_t{1} << 22;

Error too_many() {
  return bad_input("it has so many combinations that the answer would have over {} entries",
                   most_entries)
      .remedy("split the kernel: parts that share no tensor multiply each other's choices");
}

/// One of the two searches: `T` is `DType` or `Format`.
template <class T>
class Choice {
 public:
  using Offers = std::vector<std::vector<T>> (*)(const Kernel&, const Step&);

  Choice(const Kernel& kernel, std::string_view what) : kernel_(kernel), what_(what) {}

  /// A port that no op touches gets `idle` of its description.
  std::vector<Tuple> find(const std::vector<TensorId>& ports, Offers offers, T (*idle)(const Desc&),
                          size_t most_answers) {
    for (const Step& step : kernel_.steps) {
      std::vector<TensorId> ids = step.operands;
      ids.push_back(step.result);
      try {
        add(ids, offers(kernel_, step));
      } catch (const Error& error) {
        throw error.at(step.place);
      }
    }
    std::vector<size_t> shown;
    for (const TensorId id : ports) {
      if (!numbers_.contains(kernel_.tensors[id].name)) add({id}, {{idle(kernel_.tensors[id])}});
      shown.push_back(number_of(id));
    }
    auto found = search(rules_, shown, most_answers);
    if (const auto* conflict = std::get_if<Conflict>(&found)) throw explained(*conflict);
    if (std::holds_alternative<TooMany>(found)) throw too_many();
    return std::get<std::vector<Tuple>>(std::move(found));
  }

 private:
  /// The uses of a constant are one tensor, if they have one name.
  size_t number_of(TensorId id) {
    return numbers_.try_emplace(kernel_.tensors[id].name, numbers_.size()).first->second;
  }

  void add(const std::vector<TensorId>& ids, const std::vector<std::vector<T>>& offers) {
    Rule& rule = rules_.emplace_back();
    for (const TensorId id : ids) rule.tensors.push_back(number_of(id));
    for (const std::vector<T>& offer : offers) {
      Tuple& tuple = rule.offers.emplace_back();
      for (const T value : offer) tuple.push_back(static_cast<uint8_t>(value));
    }
  }

  Error explained(const Conflict& conflict) const {
    const Step& step = kernel_.steps[conflict.rule];
    std::set<std::string> offers;
    for (const Tuple& offer : rules_[conflict.rule].offers) {
      std::vector<std::string_view> words;
      for (size_t i = 0; i < step.operands.size(); ++i) words.push_back(spelling(T(offer[i])));
      offers.insert(sformat("({})", join(words)));
    }
    std::vector<std::string> limits;
    for (size_t i = 0; i < step.operands.size(); ++i) {
      if (conflict.open[i] == ~uint32_t{0}) continue;
      std::vector<std::string_view> words;
      for (uint32_t left = conflict.open[i]; left != 0; left &= left - 1)
        words.push_back(spelling(T(std::countr_zero(left))));
      limits.push_back(
          sformat("'{}' as {}", kernel_.tensors[step.operands[i]].name, join(words, " or ")));
    }
    return bad_input("no choice of {} is consistent: it takes {}, but {}", what_,
                     join(offers, " or "),
                     limits.empty() ? "two of those are one tensor"
                                    : "the ops before it leave " + join(limits, ", and "))
        .remedy("split the kernel before this op")
        .at(step.place);
  }

  const Kernel& kernel_;
  std::string_view what_;
  std::map<std::string_view, size_t> numbers_;
  std::vector<Rule> rules_;
};

}  // namespace

std::vector<PortChoices> select_formats(const Kernel& kernel) {
  std::vector<TensorId> ports = kernel.inputs;
  ports.insert(ports.end(), kernel.outputs.begin(), kernel.outputs.end());
  if (ports.empty()) throw bad_input("it has no inputs or outputs").remedy("fill in output_desc");
  for (const TensorId id : ports)
    if (kernel.tensors[id].complex)
      throw bad_input("the selector takes no complex tensor, such as '{}'", kernel.tensors[id].name)
          .remedy("run the kernel as it is declared");
  const size_t most = most_entries / ports.size();
  const std::vector<Tuple> dtypes =
      Choice<DType>(kernel, "types")
          .find(
              ports, offered_dtypes, [](const Desc& desc) { return desc.dtype; }, most);
  const std::vector<Tuple> formats =
      Choice<Format>(kernel, "layouts")
          .find(
              ports, offered_formats, [](const Desc&) { return Format::nd; }, most / dtypes.size());

  std::vector<PortChoices> choices;
  for (size_t i = 0; i < ports.size(); ++i) {
    const bool is_input = i < kernel.inputs.size();
    const size_t n = is_input ? i : i - kernel.inputs.size();
    PortChoices port{sformat("{}{}", is_input ? "input" : "output", n),
                     sformat("{}{}", is_input ? 'x' : 'y', n)};
    for (const Tuple& format : formats)
      for (const Tuple& dtype : dtypes) {
        port.dtypes.append(spelling(DType(dtype[i]))) += ',';
        port.formats.append(spelling(Format(format[i]))) += ',';
      }
    port.dtypes.pop_back();
    port.formats.pop_back();
    choices.push_back(std::move(port));
  }
  return choices;
}

}  // namespace graft::akg
