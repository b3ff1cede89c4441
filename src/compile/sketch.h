// Asking "what if?" about one node, without touching its graph.
#pragma once

#include "compile/place.h"

namespace graft {

/// A node's like, alone in a graph, on operands of other element types or layouts. Providers see
/// the same weights and small constants in it.
class Sketch {
 public:
  /// The results' element types follow from the op. Without `layouts` they are row-major.
  Sketch(const Node& model, const std::vector<Known>& known, const Op& op, const Types& operands,
         const std::vector<Layout>& layouts = {});

  const Node& node() const { return graph_.outputs.front().value.node(); }
  const std::vector<Known>& known() const { return known_; }
  Region region() const;

  /// Whether a provider of the device that is wished for takes it as it is.
  bool is_taken_whole(Placer& placer, const Wishes& wishes) const;
  /// It, or the parts that it falls into, where the device that is wished for refuses them.
  std::vector<const Op*> refused_parts(Placer& placer, const Wishes& wishes) const;

 private:
  Graph graph_;
  std::vector<Known> known_;
};

}  // namespace graft
