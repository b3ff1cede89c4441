// A region as a plugin sees it.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>

#include "graft/plugin.h"
#include "ir/region.h"

namespace graft {

class RegionView {
 public:
  /// Without the symbols' values, sizes that depend on them are GRAFT_VARIES.
  explicit RegionView(const Region& region, std::optional<std::span<const int64_t>> symbols = {});
  RegionView(const RegionView&) = delete;
  RegionView& operator=(const RegionView&) = delete;

  graft_region view{};

 private:
  using ValueList = std::vector<const graft_value*>;

  const int64_t* keep(Ints numbers) { return numbers_.emplace_back(std::move(numbers)).data(); }
  Ints bound(const Shape& shape) const;
  const graft_value* const* add(const Values& values);
  graft_value describe(Value value);
  graft_attribute describe(std::string_view name, const Attr& attr);

  std::optional<std::span<const int64_t>> symbols_;
  std::deque<Ints> numbers_;
  std::map<int, graft_value> by_id_;
  ValueList values_;
  std::deque<ValueList> lists_;
  std::deque<std::vector<graft_attribute>> attributes_;
  std::deque<graft_node> nodes_;
  std::vector<const graft_node*> node_list_;
};

/// One node, with all of its operands and results.
Region region_of(const Node& node);
Layout layout_from(const graft_layout& layout, int rank);

}  // namespace graft
