// From a region to the oneDNN primitive that computes it.
#pragma once

#include <dnnl.hpp>
#include <optional>
#include <vector>

#include "graft/plugin.h"

namespace graft::cpu {

const dnnl::engine& engine();

/// The order of a tensor's axes in memory, outermost first.
using Order = std::vector<int64_t>;
Order order_of(const graft_value& value);

struct Plan {
  struct Argument {
    int role;  ///< DNNL_ARG_SRC, for example.
    const graft_value* value;
    dnnl::memory::desc given;
    dnnl::memory::desc wanted;  ///< Differs only for a weight.
  };
  struct Limits {
    float low, high;
  };

  /// Empty if there is only clamping to do.
  dnnl::primitive_desc_base primitive;
  std::vector<Argument> arguments;
  /// The result is clamped by a loop of ours: oneDNN's relu and clip turn NaN into a number.
  std::optional<Limits> limits;
};

/// The layouts that suit a node: one for each operand, and then the result's.
std::vector<Order> preferred_orders(const graft_node& node);

/// With `orders`, the region is one node, whose tensors are taken to lie like that.
/// Throws std::invalid_argument for what oneDNN lacks, or would get wrong.
Plan plan(const graft_region& region, const std::vector<Order>& orders = {});

}  // namespace graft::cpu
