// Lists of tensors: those of a fixed length that ops take and give, and the arrays that loops fill.
#include "import/onnx/ops/sequence.h"
#include "import/paddle/ops/common.h"

namespace graft::paddle {
namespace {

constexpr int64_t most_parts = 1 << 16;

Value position_at(Call& c, size_t input) { return cast(c.scalar(input), DType::i64); }

Item element(Call& c) { return onnx::element_of(c, onnx::sequence_input(c, 0), position_at(c, 1)); }

Item written(Call& c) {
  return onnx::written(c, onnx::sequence_input(c, 0), c[1], position_at(c, 2));
}

Item joined_array(Call& c) {
  return onnx::concatenated(c, onnx::sequence_input(c, 0), c.integer("axis"), c.flag("use_stack"));
}

Item new_array(Call& c) {
  c.ignore("dtype");
  return Values();
}

/// The operand that the mask picks is the only one that a branch has computed.
Item selected(Call& c) {
  c.ignore(1);
  c.ignore(2);
  return c.item(c.number(0) == 0 ? 1 : 2);
}

Item assigned(Call& c) {
  c.ignore(1);
  return c.item(0);
}

Item stacked(Call& c) {
  return onnx::concatenated(c, onnx::sequence_input(c, 0), c.integer("axis", 0), true);
}

Item concatenated(Call& c) {
  return onnx::concatenated(c, onnx::sequence_input(c, 0), integer_at(c, 1), false);
}

Item pieces(Call& c, int64_t axis, Shape lengths) {
  const Value x = c[0];
  const Size& whole = x.dim(normal_axis(axis, x.rank()));
  if (lengths.empty()) {
    const int64_t count = c.integer("num");
    if (count < 1 || count > most_parts) throw bad_input("it cannot give {} parts", count);
    lengths.assign(count, floor_div(whole, count));
  }
  if (const auto rest = std::ranges::find(lengths, Size(-1)); rest != lengths.end())
    *rest = whole - 1 - std::accumulate(lengths.begin(), lengths.end(), Size(0));
  return as_onnx(c, "Split", {x, size_list(c.graph(), lengths)}, {{"axis", axis}}, lengths.size());
}

Item split(Call& c) {
  const Shape lengths = sizes_at(c, 1);
  return pieces(c, integer_at(c, 2), lengths);
}

Item unbound(Call& c) {
  c.ignore("num");
  const int axis = normal_axis(c.integer("axis", 0), c[0].rank());
  const int64_t count = c.symbols().specialise(c[0].dim(axis));
  if (count > most_parts) throw bad_input("it cannot give {} parts", count);
  Values parts;
  for (int64_t i = 0; i < count; ++i) parts.push_back(squeeze(slice(c[0], axis, i, 1), {axis}));
  return parts;
}

Item grids(Call& c) {
  Values all = list_at(c, 0);
  for (int i = 0; i < std::ssize(all); ++i)
    all[i] = along(flattened(all[i]), i, static_cast<int>(all.size()));
  return broadcast_together(all);
}

// clang-format off
constexpr Row table[] = {
    {"builtin.combine",   [](Call& c) { return Item(c.inputs()); }},
    {"builtin.split",     [](Call& c) { return list_at(c, 0); }},
    {"assign",            assigned},
    {"assign_out",        assigned},
    {"",                  selected, "select_input: Mask X..."},
    {"concat",            concatenated, "X[] AxisTensor|axis"},
    {"stack",             stacked, "X[] -> Y"},
    {"split",             split, "X SectionsTensorList[]|sections AxisTensor|axis -> Out[]"},
    {"split_with_num",    [](Call& c) { return pieces(c, integer_at(c, 1), {}); }},
    {"unbind",            unbound, "X -> Out[]"},
    {"unstack",           unbound, "X -> Y[]"},
    {"meshgrid",          grids, "X[] -> Out[]"},
    {"broadcast_tensors", [](Call& c) { return Item(broadcast_together(list_at(c, 0))); }, "X[] -> Out[]"},

    {"create_array",      new_array},
    {"array_length",      [](Call& c) { return onnx::length_of(c, onnx::sequence_input(c, 0)); },
                          "lod_array_length: X"},
    {"array_write",       written, "write_to_array: Out X I"},
    {"array_read",        element, "read_from_array: X I"},
    {"slice_array_dense", element},
    {"array_to_tensor",   joined_array, "tensor_array_to_tensor: X"},
};
// clang-format on

}  // namespace

Rows list_ops() { return table; }

}  // namespace graft::paddle
