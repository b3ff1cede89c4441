#include "plan.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>

namespace graft::cpu {
namespace {

using dnnl::algorithm;
using Desc = dnnl::memory::desc;
using Dims = dnnl::memory::dims;

constexpr auto f32 = dnnl::memory::data_type::f32;
constexpr auto inference = dnnl::prop_kind::forward_inference;

// Its maxima lose NaN, as do its exp and all that is built on that, so they are not offered.
const std::map<std::string_view, algorithm> binaries = {{"add", algorithm::binary_add},
                                                        {"sub", algorithm::binary_sub},
                                                        {"mul", algorithm::binary_mul},
                                                        {"div", algorithm::binary_div}};

void require(bool condition, const std::string& reason) {
  if (!condition) throw std::invalid_argument(reason);
}

Dims shape_of(const graft_value& value) { return {value.shape, value.shape + value.rank}; }

const graft_attribute& attribute(const graft_node& node, std::string_view name) {
  return *std::find_if(node.attributes, node.attributes + node.attribute_count,
                       [&](const graft_attribute& each) { return name == each.name; });
}

Dims integers(const graft_node& node, std::string_view name, int64_t shift = 0) {
  const graft_attribute& found = attribute(node, name);
  Dims numbers(found.integers, found.integers + found.count);
  for (int64_t& number : numbers) number += shift;
  return numbers;
}

Order row_major(size_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order channels_last(size_t rank) {
  Order order = row_major(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Dims strides_of(const Dims& shape, const Order& order) {
  Dims strides(shape.size());
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); stride *= shape[*axis++])
    strides[*axis] = stride;
  return strides;
}

/// Version 3 dropped the descriptors of operations, and gave some of them a result of their own.
template <class Primitive, class... Arguments>
dnnl::primitive_desc_base describe(const dnnl::primitive_attr& attributes,
                                   const Arguments&... arguments) {
#if DNNL_VERSION_MAJOR < 3
  return typename Primitive::primitive_desc(typename Primitive::desc(arguments...), attributes,
                                            engine());
#else
  return typename Primitive::primitive_desc(engine(), arguments..., attributes);
#endif
}

#if DNNL_VERSION_MAJOR < 3
using Pooling = dnnl::pooling_v2_forward;
#define GRAFT_SCALE_OF_2 1.0F,
#define GRAFT_RESULT_OF_3(result)
#else
using Pooling = dnnl::pooling_forward;
#define GRAFT_SCALE_OF_2
#define GRAFT_RESULT_OF_3(result) result,
#endif

class Planner {
 public:
  Planner(const graft_region& region, const std::vector<Order>& orders)
      : node_(*region.nodes[0]),
        op_(node_.op),
        result_(*region.outputs[0]),
        epilogue_(region.nodes + 1, region.node_count - 1),
        orders_(orders) {
    for (const graft_value* value : std::span(region.values, region.value_count)) {
      require(value->dtype == GRAFT_F32, "only f32 is computed with oneDNN");
      require(value->rank <= 5 && std::count(value->shape, value->shape + value->rank, 0) == 0,
              "oneDNN is given no empty tensors, and none of over five axes");
    }
    attributes_.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  }

  Plan run() {
    if (op_ == "matmul" || op_ == "conv") {
      add_epilogue();
      op_ == "conv" ? convolution() : matmul();
    } else {
      require(epilogue_.empty(), "only matmuls and convolutions take an epilogue");
      simple_op();
    }
    require(!plan_.primitive || epilogue_.empty() ||
                !std::string_view(plan_.primitive.impl_info_str()).starts_with("ref"),
            "oneDNN would be slow with this epilogue");
    return std::move(plan_);
  }

 private:
  /// With as many axes as the result.
  Desc desc(const graft_value& value, const Order& order) const {
    Dims shape = shape_of(value);
    Dims strides = strides_of(shape, order);
    const int64_t count =
        std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
    for (size_t axis = value.rank; axis < std::max<size_t>(result_.rank, 1); ++axis) {
      shape.insert(shape.begin(), 1);
      strides.insert(strides.begin(), count);
    }
    return {shape, f32, strides};
  }

  Desc add(int role, const graft_value& value, const Desc& given) {
    plan_.arguments.push_back({role, &value, given, given});
    return given;
  }
  Desc operand(int role, size_t i) {
    const graft_value& value = *node_.operands[i];
    return add(role, value, desc(value, orders_.empty() ? order_of(value) : orders_[i]));
  }
  Desc result() {
    return add(DNNL_ARG_DST, result_,
               desc(result_, orders_.empty() ? order_of(result_) : orders_.back()));
  }

  /// Leaves the layout of a constant to oneDNN.
  Desc weights(const Dims& shape) {
    const graft_value& value = *node_.operands[1];
    const Desc given =
        add(DNNL_ARG_WEIGHTS, value, {shape, f32, strides_of(shape, row_major(shape.size()))});
    return value.weight != 0 ? Desc(shape, f32, dnnl::memory::format_tag::any) : given;
  }
  void settle_weights() {
    std::ranges::find(plan_.arguments, DNNL_ARG_WEIGHTS, &Plan::Argument::role)->wanted =
        plan_.primitive.weights_desc(0);
  }

  static std::optional<Plan::Limits> limits_of(const graft_node& node) {
    if (std::string_view(node.op) == "relu") return {{0, HUGE_VALF}};
    if (std::string_view(node.op) != "clamp") return std::nullopt;
    auto number = [](const graft_value& value) {
      require(value.constant != nullptr && shape_of(value) == Dims(value.rank, 1),
              "the limits must be single constants");
      return *static_cast<const float*>(value.constant);
    };
    return {{number(*node.operands[1]), number(*node.operands[2])}};
  }

  static algorithm gelu_of(const graft_node& node) {
    return integers(node, "approximate")[0] != 0 ? algorithm::eltwise_gelu_tanh
                                                 : algorithm::eltwise_gelu_erf;
  }

  void add_epilogue() {
    dnnl::post_ops steps;
    const graft_value* last = node_.results[0];
    for (const graft_node* node : epilogue_) {
      require(!plan_.limits, "nothing can follow a clamp");
      require(order_of(*node->results[0]) == order_of(*last), "the layout changes");
      const std::string_view op = node->op;
      if (binaries.contains(op)) {
        const bool swapped = node->operands[0] != last;
        const graft_value& other = *node->operands[swapped ? 0 : 1];
        require(&other != last && (!swapped || op == "add" || op == "mul"),
                "the result so far must be the first operand, and only that");
        if (op == "add" && node == epilogue_.front() && is_bias(other)) {
          bias_ = &other;
        } else {
          const int role = DNNL_ARG_ATTR_MULTIPLE_POST_OP(steps.len()) | DNNL_ARG_SRC_1;
          steps.append_binary(binaries.at(op), add(role, other, desc(other, order_of(other))));
        }
      } else if (op == "gelu") {
        steps.append_eltwise(GRAFT_SCALE_OF_2 gelu_of(*node), 0, 0);
      } else {
        plan_.limits = limits_of(*node);
        require(plan_.limits && node->operands[0] == last, "it is no epilogue that oneDNN has");
      }
      last = node->results[0];
    }
    attributes_.set_post_ops(steps);
  }

  Dims bias_shape() const {
    Dims shape(result_.rank, 1);
    const size_t channels = op_ == "conv" ? 1 : result_.rank - 1;
    shape[channels] = result_.shape[channels];
    return shape;
  }
  bool is_bias(const graft_value& value) const {
    Dims shape = shape_of(value);
    shape.insert(shape.begin(), result_.rank - value.rank, 1);
    return shape == bias_shape();
  }
  Desc bias(const Dims& shape) {
    if (bias_ == nullptr) return {};
    return add(DNNL_ARG_BIAS, *bias_, {shape, f32, strides_of(shape, row_major(shape.size()))});
  }

  void matmul() {
    Dims right = shape_of(*node_.operands[1]);
    right.insert(right.begin(), result_.rank - right.size(), 1);
    plan_.primitive = describe<dnnl::matmul>(attributes_, operand(DNNL_ARG_SRC, 0), weights(right),
                                             bias(bias_shape()), result());
    settle_weights();
  }

  void convolution() {
    Dims filters = shape_of(*node_.operands[1]);
    if (const int64_t groups = integers(node_, "groups")[0]; groups > 1) {
      filters[0] /= groups;
      filters.insert(filters.begin(), groups);
    }
    plan_.primitive = describe<dnnl::convolution_forward>(
        attributes_, inference, algorithm::convolution_direct, operand(DNNL_ARG_SRC, 0),
        weights(filters), bias({result_.shape[1]}), result(), integers(node_, "strides"),
        integers(node_, "dilations", -1), integers(node_, "before"), integers(node_, "after"));
    settle_weights();
  }

  void binary() {
    const bool swapped = shape_of(*node_.operands[0]) != shape_of(result_);
    require(!swapped || ((op_ == "add" || op_ == "mul") &&
                         shape_of(*node_.operands[1]) == shape_of(result_)),
            "oneDNN stretches only the second operand");
    plan_.primitive = describe<dnnl::binary>(attributes_, binaries.at(op_),
                                             operand(DNNL_ARG_SRC_0, swapped ? 1 : 0),
                                             operand(DNNL_ARG_SRC_1, swapped ? 0 : 1), result());
  }

  void average_pool() {
    require(integers(node_, "ceil")[0] == 0 && integers(node_, "kernel").size() + 2 == result_.rank,
            "oneDNN pools whole windows, over all but two axes");
    const algorithm how = integers(node_, "count_padding")[0] != 0
                              ? algorithm::pooling_avg_include_padding
                              : algorithm::pooling_avg_exclude_padding;
    plan_.primitive = describe<Pooling>(attributes_, inference, how, operand(DNNL_ARG_SRC, 0),
                                        result(), integers(node_, "strides"),
                                        integers(node_, "kernel"), integers(node_, "dilations", -1),
                                        integers(node_, "before"), integers(node_, "after"));
  }

  void layer_norm() {
    const Dims row = {result_.shape[result_.rank - 1]};
    require(integers(node_, "axis")[0] + 1 == static_cast<int64_t>(result_.rank) &&
                shape_of(*node_.operands[1]) == row && shape_of(*node_.operands[2]) == row,
            "oneDNN normalises only the last axis");
    add(DNNL_ARG_SCALE, *node_.operands[1], {row, f32, Dims{1}});
    add(DNNL_ARG_SHIFT, *node_.operands[2], {row, f32, Dims{1}});
    [[maybe_unused]] const Desc to = result();
    plan_.primitive = describe<dnnl::layer_normalization_forward>(
        attributes_, inference, operand(DNNL_ARG_SRC, 0),
        GRAFT_RESULT_OF_3(to) static_cast<float>(attribute(node_, "epsilon").real),
        dnnl::normalization_flags::use_scale | dnnl::normalization_flags::use_shift);
  }

  /// A transposition reads its operand with permuted strides.
  void reorder() {
    const graft_value& value = *node_.operands[0];
    require(value.rank > 0, "there is nothing to reorder");
    const Dims own = strides_of(shape_of(value), order_of(value));
    Dims strides;
    for (const int64_t axis : op_ == "copy" ? row_major(value.rank) : integers(node_, "order"))
      strides.push_back(own[axis]);
    plan_.primitive = dnnl::reorder::primitive_desc(
        engine(), add(DNNL_ARG_SRC, value, {shape_of(result_), f32, strides}), engine(),
        add(DNNL_ARG_DST, result_, desc(result_, order_of(result_))), attributes_);
  }

  void simple_op() {
    if (binaries.contains(op_)) return binary();
    if (op_ == "average_pool") return average_pool();
    if (op_ == "layer_norm") return layer_norm();
    if (op_ == "copy" || op_ == "transpose") return reorder();
    plan_.limits = limits_of(node_);
    require(plan_.limits || op_ == "gelu", "oneDNN has no faithful kernel for it");
    const Desc from = operand(DNNL_ARG_SRC, 0);
    [[maybe_unused]] const Desc to = result();
    if (op_ == "gelu")
      plan_.primitive = describe<dnnl::eltwise_forward>(attributes_, inference, gelu_of(node_),
                                                        from, GRAFT_RESULT_OF_3(to) 0.0F, 0.0F);
  }

  const graft_node& node_;
  const std::string_view op_;
  const graft_value& result_;
  const std::span<const graft_node* const> epilogue_;
  const std::vector<Order>& orders_;
  const graft_value* bias_ = nullptr;
  dnnl::primitive_attr attributes_;
  Plan plan_;
};

}  // namespace

const dnnl::engine& engine() {
  // Never destroyed: another thread may still be running a kernel when the process exits.
  static const auto* const host = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *host;
}

Order order_of(const graft_value& value) {
  require(value.layout.block_count == 0, "blocked layouts are not given to oneDNN");
  const int64_t* order = value.layout.order;
  return order != nullptr ? Order(order, order + value.rank) : row_major(value.rank);
}

std::vector<Order> preferred_orders(const graft_node& node) {
  const std::string_view op = node.op;
  const graft_value& result = *node.results[0];
  const std::span operands(node.operands, node.operand_count);
  Order common = row_major(result.rank);
  if (op == "conv" || op == "average_pool") {
    common = channels_last(result.rank);
  } else if (op != "matmul" && op != "layer_norm" && op != "transpose") {
    for (const graft_value* operand : operands)
      if (operand->weight == 0 && shape_of(*operand) == shape_of(result))
        common = order_of(*operand);
  }
  std::vector<Order> orders;
  for (const graft_value* operand : operands) {
    const bool is_filter = op == "conv" && !orders.empty();
    orders.push_back(op == "transpose"                            ? order_of(*operand)
                     : operand->rank == result.rank && !is_filter ? common
                                                                  : row_major(operand->rank));
  }
  orders.push_back(common);
  return orders;
}

Plan plan(const graft_region& region, const std::vector<Order>& orders) {
  try {
    return Planner(region, orders).run();
  } catch (const dnnl::error& error) {
    throw std::invalid_argument(std::string("oneDNN ") + error.what());
  }
}

}  // namespace graft::cpu
