#include "import/akg/ops/strided_slice.h"

#include <algorithm>

#include "base/error.h"
#include "ops/gather.h"
#include "ops/movement.h"

namespace graft::akg {
namespace {

/// One item of the subscript.
struct Item {
  enum class Kind { range, index, new_axis, ellipsis };

  Kind kind;
  int64_t begin, end, stride;
  bool from_start, to_end;

  bool takes_axis() const { return kind == Kind::range || kind == Kind::index; }
};

std::vector<Item> subscript(const Call& call) {
  const Ints begin = call.integers("begin"), end = call.integers("end");
  const Ints strides = call.integers("strides", Ints(begin.size(), 1));
  if (end.size() != begin.size() || strides.size() != begin.size() || begin.size() > 32)
    throw bad_input("begin, end and strides have {}, {} and {} entries", begin.size(), end.size(),
                    strides.size())
        .remedy("give them one length, of at most 32");
  std::vector<Item> items;
  for (size_t i = 0; i < begin.size(); ++i) {
    auto in = [&](std::string_view mask) { return (call.integer(mask, 0) >> i & 1) != 0; };
    const Item::Kind kind = in("ellipsis_mask")      ? Item::Kind::ellipsis
                            : in("new_axis_mask")    ? Item::Kind::new_axis
                            : in("shrink_axis_mask") ? Item::Kind::index
                                                     : Item::Kind::range;
    items.push_back({kind, begin[i], end[i], strides[i], in("begin_mask"), in("end_mask")});
  }
  return items;
}

Value sliced(Value x, int axis, const Item& item) {
  if (item.stride == 0) throw bad_input("a stride is 0").remedy("check strides");
  const int64_t size = x.dim(axis).constant();
  const bool forward = item.stride > 0;
  const int64_t first = forward ? 0 : size - 1, beyond = forward ? size : -1;
  auto inside = [&](int64_t index) {
    return std::clamp(index < 0 ? index + size : index, std::min(first, beyond),
                      std::max(first, beyond));
  };
  const int64_t start = item.from_start ? first : inside(item.begin);
  const int64_t stop = item.to_end ? beyond : inside(item.end);
  const int64_t span = std::max<int64_t>(forward ? stop - start : start - stop, 0);
  return slice(x, axis, span > 0 ? start : 0, ceil_div(span, std::abs(item.stride)), item.stride);
}

}  // namespace

Value strided_slice(Call& call) {
  const std::vector<Item> items = subscript(call);
  Value x = call[0];
  const auto unnamed = static_cast<int>(x.rank() - std::ranges::count_if(items, &Item::takes_axis));
  if (unnamed < 0 || std::ranges::count(items, Item::Kind::ellipsis, &Item::kind) > 1)
    throw bad_input("it slices more axes than {} has, or has two ellipses", x.type())
        .remedy("check begin and the masks");
  int axis = 0;
  for (const Item& item : items) {
    switch (item.kind) {
      case Item::Kind::range:
        x = sliced(x, axis++, item);
        break;
      case Item::Kind::index:
        x = take(x, sizes(call.graph, {item.begin}, {}), axis);
        break;
      case Item::Kind::new_axis:
        x = unsqueeze(x, {axis++});
        break;
      case Item::Kind::ellipsis:
        axis += unnamed;
    }
  }
  return x;
}

}  // namespace graft::akg
