// A region as a plugin sees it.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>

#include "graft/plugin.h"
#include "ir/region.h"
#include "transform/fold.h"

namespace graft {

/// It holds a copy of all that it shows, so it may outlive the graph.
class RegionView {
 public:
  /// Without the symbols' values, sizes that depend on them are GRAFT_VARIES.
  explicit RegionView(const Region& region, std::optional<std::span<const int64_t>> symbols = {});
  RegionView(const RegionView&) = delete;
  RegionView& operator=(const RegionView&) = delete;

  void show_source(std::string source) { view.source = keep(std::move(source)); }
  void show_onnx(std::string model) {
    view.onnx_count = model.size();
    view.onnx = keep(std::move(model));
  }
  /// Works out the elements of every weight.
  void show_weights(const Region& region);

  graft_region view{};

 private:
  using ValueList = std::vector<const graft_value*>;

  const int64_t* keep(Ints numbers) { return numbers_.emplace_back(std::move(numbers)).data(); }
  const char* keep(std::string text) { return texts_.emplace_back(std::move(text)).c_str(); }
  Ints bound(const Shape& shape) const;
  const graft_value* const* add(const Values& values);
  graft_value describe(Value value);
  graft_attribute describe(std::string_view name, const Attr& attr);

  std::optional<std::span<const int64_t>> symbols_;
  std::deque<Ints> numbers_;
  std::deque<std::string> texts_;
  std::vector<Tensor> weights_;
  std::map<int, graft_value> by_id_;
  ValueList values_;
  std::deque<ValueList> lists_;
  std::deque<std::vector<graft_attribute>> attributes_;
  std::deque<graft_node> nodes_;
  std::vector<const graft_node*> node_list_;
};

/// One node, with all of its operands and results. `known` is by value id.
Region region_of(const Node& node, const std::vector<Known>& known);
Layout layout_from(const graft_layout& layout, int rank);

}  // namespace graft
