#include "import/paddle/translators.h"

#include <map>

namespace graft::paddle {
namespace {

using Index = std::map<std::string_view, const Row*>;

template <class Name>
const Row* look_up(std::string_view op, Name name_of) {
  static const Index index = [&] {
    Index all;
    for (const Rows family : all_rows())
      for (const Row& row : family)
        if (!name_of(row).empty()) all.emplace(name_of(row), &row);
    return all;
  }();
  const auto found = index.find(op);
  return found == index.end() ? nullptr : found->second;
}

}  // namespace

std::string_view Row::old_name() const {
  const size_t colon = old.find(':');
  return colon == std::string_view::npos ? translator.op : old.substr(0, colon);
}

std::string_view Row::old_signature() const { return old.substr(old.find(':') + 1); }

std::vector<Rows> all_rows() {
  return {activation_ops(), creation_ops(), detection_ops(),  indexing_ops(),
          layer_ops(),      list_ops(),     math_ops(),       reduction_ops(),
          shape_ops(),      window_ops(),   suppression_ops()};
}

const Row* find_row(std::string_view op) {
  return look_up(op, [](const Row& row) { return row.translator.op; });
}

const Row* find_old_row(std::string_view op) {
  return look_up(op, [](const Row& row) { return row.old_name(); });
}

}  // namespace graft::paddle
