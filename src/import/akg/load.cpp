#include "import/akg/load.h"

#include <set>

#include "base/error.h"
#include "base/text.h"
#include "import/akg/call.h"
#include "import/akg/translators.h"
#include "ops/movement.h"

namespace graft::akg {
namespace {

Ints port_shape(const Desc& desc) {
  Ints shape = desc.no_axes ? Ints() : desc.shape;
  if (desc.complex) shape.push_back(2);
  return shape;
}

Port port_of(const Desc& desc) {
  Port port{.name = desc.name, .dtype = desc.dtype, .complex = desc.complex};
  for (const int64_t size : port_shape(desc)) port.shape.push_back({size});
  return port;
}

std::vector<TensorId> without_repeats(std::vector<TensorId> ids) {
  std::set<TensorId> seen;
  std::erase_if(ids, [&](TensorId id) { return !seen.insert(id).second; });
  return ids;
}

class AkgModel : public Model {
 public:
  explicit AkgModel(Kernel kernel)
      : kernel_(std::move(kernel)), given_(without_repeats(kernel_.inputs)) {
    // Every size is fixed, so one translation finds every mistake, and what is assigned.
    Graph trial;
    Values arguments;
    for (const TensorId id : given_) {
      const Desc& desc = kernel_.tensors[id];
      arguments.push_back(trial.input(desc.name, {desc.dtype, shape_of(port_shape(desc))}));
    }
    const std::vector<Slot> slots = translate_steps(trial, arguments);
    returned_ = kernel_.outputs;
    for (const TensorId id : given_) {
      inputs.push_back(port_of(kernel_.tensors[id]));
      inputs.back().assigned = slots[id].assigned;
      if (slots[id].assigned) returned_.push_back(id);
    }
    returned_ = without_repeats(returned_);
    if (returned_.empty())
      throw bad_input("it has no outputs, and assigns to no input").remedy("fill in output_desc");
    for (const TensorId id : returned_) outputs.push_back(port_of(kernel_.tensors[id]));
  }

  std::optional<Pause> translate(Graph& graph, State state) const override {
    Values arguments;
    for (const auto& [variable, item] : state.variables) arguments.push_back(std::get<Value>(item));
    const std::vector<Slot> slots = translate_steps(graph, arguments);
    for (const TensorId id : returned_) {
      const Desc& desc = kernel_.tensors[id];
      graph.origins = slots[id].stored->origins;
      graph.outputs.push_back({desc.name, reshape(slots[id].stored, shape_of(port_shape(desc)))});
    }
    graph.origins = {};
    return std::nullopt;
  }

  /// To AKG's callers, [] is [1], and a boolean is an int8.
  Tensor adapt(size_t input, Tensor tensor) const override {
    const Desc& desc = kernel_.tensors[given_[input]];
    if (tensor.data() == nullptr) return tensor;
    if (desc.dtype == DType::boolean && tensor.dtype() == DType::i8)
      tensor = tensor_of(DType::boolean, tensor.shape(), elements<double>(tensor));
    const bool is_scalar = tensor.shape().size() <= 1 && tensor.count() == 1;
    return is_scalar && desc.shape == Ints{1} && !desc.complex ? reshaped(tensor, port_shape(desc))
                                                               : tensor;
  }

  void check_unchanged() const override {}

 private:
  std::vector<Slot> translate_steps(Graph& graph, const Values& arguments) const {
    std::vector<Slot> slots(kernel_.tensors.size());
    auto as = [&](std::string_view op, TensorId id, const std::string& place, auto work) {
      graph.origins = {std::make_shared<Origin>(Origin{std::string(op), kernel_.tensors[id].name})};
      try {
        work();
      } catch (const Error& error) {
        throw error.at(place);
      }
    };
    for (size_t i = 0; i < given_.size(); ++i)
      as("Input", given_[i], sformat("input {}", i),
         [&] { slots[given_[i]] = Slot::of_stored(kernel_.tensors[given_[i]], arguments[i]); });
    for (const Step& step : kernel_.steps)
      as(step.translator->op, step.result, step.place,
         [&] { Call(kernel_, step, graph, slots).translate(); });
    return slots;
  }

  Kernel kernel_;
  std::vector<TensorId> given_, returned_;
};

}  // namespace

std::unique_ptr<Model> load(std::string_view bytes) {
  if (bytes.size() > kernel_mebibytes << 20)
    throw bad_input("it is over {} MiB, too large for a kernel", kernel_mebibytes)
        .remedy("check that this is the file you meant");
  return std::make_unique<AkgModel>(read_kernel(decode_text(bytes)));
}

}  // namespace graft::akg
