// Sequences and optionals. An optional is its content, or nothing. A sequence of known length is a
// list of values, and vanishes. Each op on one has a twin for the host, which does the rest.
#include "import/onnx/ops/sequence.h"

#include <algorithm>

#include "import/onnx/ops/common.h"

namespace graft::onnx {
namespace {

/// More pieces than this are not worth a node each.
constexpr int64_t most_pieces = 256;
/// Memory sets no limit to the pieces of an empty tensor.
constexpr int64_t longest_split = 1 << 24;

/// An index that may count from the end. Inserting has one more place than there are elements.
ptrdiff_t place(int64_t position, size_t length, bool inserts = false) {
  const auto count = static_cast<int64_t>(length);
  if (position < -count || position > count - (inserts ? 0 : 1))
    throw bad_input("the position {} is out of range for a sequence of {}", position, length)
        .remedy("check the values of the inputs");
  return position < 0 ? position + count : position;
}

template <class T>
void insert(std::vector<T>& list, T element, std::optional<int64_t> position) {
  list.insert(position ? list.begin() + place(*position, list.size(), true) : list.end(), element);
}

template <class T>
void write(std::vector<T>& list, T element, int64_t position) {
  if (position == std::ssize(list)) return list.push_back(element);
  list[place(position, list.size())] = element;
}

template <class T>
void erase(std::vector<T>& list, int64_t position) {
  list.erase(list.begin() + place(position, list.size()));
}

/// The lengths of the pieces of an axis: as listed, or `split[0]` each and then what is left.
Shape piece_lengths(Symbols& symbols, const Size& total, const Shape& split, bool is_list) {
  if (is_list) {
    if (!symbols.equal(std::accumulate(split.begin(), split.end(), Size(0)), total) ||
        std::ranges::any_of(split, [&](const Size& length) { return symbols.less(length, 0); }))
      throw bad_input("cannot split an axis of size {} into the sizes {}", total, split)
          .remedy("check the shapes of the inputs");
    return split;
  }
  if (symbols.less(split[0], 1)) throw bad_input("a piece cannot have the size {}", split[0]);
  const int64_t count = symbols.specialise(ceil_div(total, split[0]));
  if (count > longest_split)
    throw bad_input("it would give {} pieces: the limit is {}", count, longest_split);
  Shape lengths(static_cast<size_t>(count), split[0]);
  if (count > 0) lengths.back() = total - split[0] * (count - 1);
  return lengths;
}

Error nothing_to_join() {
  return bad_input("it cannot join an empty sequence").remedy("check the values of the inputs");
}

namespace host {

const std::vector<Tensor>& list(const Datum& datum) { return *std::get<Sequence>(datum); }
int64_t number(const Datum& datum) { return integers(std::get<Tensor>(datum))[0]; }

/// Changing a sequence in place, where no one else has it, keeps a loop that appends linear.
Sequence own(Datum& datum) {
  Sequence sequence = std::get<Sequence>(std::move(datum));
  return sequence.use_count() == 1 ? sequence : std::make_shared<std::vector<Tensor>>(*sequence);
}

Datum length(const Ints& /*attributes*/, Data x) {
  return tensor_of_integers(DType::i64, {}, {std::ssize(list(x[0]))});
}

Datum element(const Ints& /*attributes*/, Data x) {
  return list(x[0])[place(number(x[1]), list(x[0]).size())];
}

Datum inserted(const Ints& /*attributes*/, Data x) {
  Sequence sequence = own(x[0]);
  insert(*sequence, std::get<Tensor>(x[1]),
         x.size() > 2 ? std::optional(number(x[2])) : std::nullopt);
  return sequence;
}

Datum written(const Ints& /*attributes*/, Data x) {
  Sequence sequence = own(x[0]);
  write(*sequence, std::get<Tensor>(x[1]), number(x[2]));
  return sequence;
}

Datum erased(const Ints& /*attributes*/, Data x) {
  Sequence sequence = own(x[0]);
  erase(*sequence, number(x[1]));
  return sequence;
}

Datum concatenated(const Ints& attributes, Data x) {
  std::vector<Tensor> parts = list(x[0]);
  if (parts.empty() && x.size() > 1) return x[1];
  if (parts.empty()) throw nothing_to_join();
  const bool is_new_axis = attributes[1] != 0;
  const int axis =
      normal_axis(attributes[0], static_cast<int>(parts[0].shape().size()) + (is_new_axis ? 1 : 0));
  Types types;
  for (Tensor& part : parts) {
    Ints shape = part.shape();
    if (is_new_axis) shape.insert(shape.begin() + std::min<int64_t>(axis, std::ssize(shape)), 1);
    part = reshaped(part, shape);
    types.push_back(type_of(part));
  }
  Symbols none;
  const Attrs attrs = {int64_t{axis}};
  const Type type = Concat::op.infer(none, attrs, types)[0];
  const Tensor result(type.dtype, evaluate(type.shape));
  Concat::op.evaluate(attrs, parts, std::span(&result, 1));
  return result;
}

Datum split(const Ints& attributes, Data x) {
  const Tensor& whole = std::get<Tensor>(x[0]);
  const Tensor& sizes = std::get<Tensor>(x[1]);
  const int64_t axis = attributes[0];
  const Sequence pieces = std::make_shared<std::vector<Tensor>>();
  Symbols none;
  Strided from{whole, strides_of(whole.shape())};
  for (const Size& length : piece_lengths(none, whole.shape()[axis], shape_of(integers(sizes)),
                                          !sizes.shape().empty())) {
    Ints shape = whole.shape();
    shape[axis] = length.constant();
    const Tensor piece(whole.dtype(), shape);
    copy_strided({piece, strides_of(shape)}, from, shape);
    from.offset += shape[axis] * from.strides[axis];
    if (attributes[1] == 0) shape.erase(shape.begin() + axis);
    pieces->push_back(reshaped(piece, shape));
  }
  return pieces;
}

}  // namespace host

std::optional<int64_t> constant_position(Value position) {
  const std::optional<Shape> known = known_sizes(position);
  return known && is_static(*known) ? std::optional(known->front().constant()) : std::nullopt;
}

Value position_input(Call& c, size_t input) { return cast(c.scalar(input), DType::i64); }

Item erased(Call& c) {
  Item sequence = sequence_input(c, 0);
  const Value position = c.has(1) ? position_input(c, 1) : size_value(c.graph(), -1);
  Values* list = std::get_if<Values>(&sequence);
  const std::optional<int64_t> known = constant_position(position);
  if (list == nullptr || !known) return c.on_host(host::erased, {}, {sequence, position});
  erase(*list, *known);
  return sequence;
}

Item split_to_sequence(Call& c) {
  const Value x = c[0];
  const int axis = normal_axis(c.integer("axis", 0), x.rank());
  const bool keeps_axis = c.flag("keepdims", true) || c.has(1);
  const Value split = c.has(1) ? c[1] : size_value(c.graph(), 1);
  if (!is_integer(split.dtype()) || split.rank() > 1)
    throw malformed(bad_input("the sizes of the pieces must be integers, not {}", split.type()));

  // If a fixed size cuts an axis that varies, so does the count. One that varies too, as in
  // PyTorch's `chunk`, is there to keep the count fixed.
  const std::optional<Shape> sizes = known_sizes(split);
  const bool is_list = split.rank() == 1;
  if (!sizes || (!is_list && is_static(*sizes) && !x.dim(axis).is_constant()) ||
      (!is_list && c.symbols().less(sizes->front() * most_pieces, x.dim(axis))))
    return c.on_host(host::split, {axis, keeps_axis}, {x, split});
  Values pieces;
  Size start = 0;
  for (const Size& length : piece_lengths(c.symbols(), x.dim(axis), *sizes, is_list)) {
    const Value piece = slice(x, axis, start, length);
    pieces.push_back(keeps_axis ? piece : squeeze(piece, {axis}));
    start = start + length;
  }
  return pieces;
}

Item concat_from_sequence(Call& c) {
  return concatenated(c, sequence_input(c, 0), c.integer("axis"), c.flag("new_axis"));
}

Item sequence_at(Call& c) { return element_of(c, sequence_input(c, 0), position_input(c, 1)); }

Item sequence_empty(Call& c) {
  c.ignore("dtype");
  return Values();
}

Item sequence_insert(Call& c) {
  return inserted(c, sequence_input(c, 0), c[1], c.has(2) ? position_input(c, 2) : Value());
}

Item optional_of(Call& c) {
  c.ignore("type");
  return c.has(0) ? c.item(0) : Item();
}

bool has_element(Call& c) { return c.has(0) && !std::holds_alternative<std::monostate>(c.item(0)); }

Item optional_element(Call& c) {
  if (!has_element(c)) throw bad_input("its optional is empty");
  return c.item(0);
}

constexpr Translator table[] = {
    {"ConcatFromSequence", concat_from_sequence},
    {"Optional", optional_of},
    {"OptionalGetElement", optional_element},
    {"OptionalHasElement",
     [](Call& c) { return scalar(c.graph(), DType::boolean, has_element(c)); }},
    {"SequenceAt", sequence_at},
    {"SequenceConstruct", [](Call& c) { return Item(c.inputs()); }},
    {"SequenceEmpty", sequence_empty},
    {"SequenceErase", erased},
    {"SequenceInsert", sequence_insert},
    {"SequenceLength", [](Call& c) { return length_of(c, sequence_input(c, 0)); }},
    {"SplitToSequence", split_to_sequence},
};

}  // namespace

const std::map<std::string, decltype(HostCall::function)> host_functions = {
    {"length", host::length},  {"element", host::element}, {"inserted", host::inserted},
    {"erased", host::erased},  {"split", host::split},     {"concatenated", host::concatenated},
    {"entropy", draw_entropy}, {"written", host::written}};

Item sequence_input(Call& c, size_t input) {
  Item item = c.item(input);
  if (!std::holds_alternative<Values>(item) && !std::holds_alternative<Held>(item))
    throw malformed(bad_input("its input {} must be a sequence", input));
  return item;
}

Item length_of(Call& c, Item sequence) {
  const Values* list = std::get_if<Values>(&sequence);
  if (list == nullptr) return c.on_host(host::length, {}, {sequence});
  return size_value(c.graph(), std::ssize(*list));
}

Item element_of(Call& c, Item sequence, Value position) {
  const Values* list = std::get_if<Values>(&sequence);
  const std::optional<int64_t> known = constant_position(position);
  if (list == nullptr || !known) return c.on_host(host::element, {}, {sequence, position});
  return (*list)[place(*known, list->size())];
}

Item inserted(Call& c, Item sequence, Value x, Value position) {
  Values* list = std::get_if<Values>(&sequence);
  const std::optional<int64_t> known = position ? constant_position(position) : std::nullopt;
  if (position && (list == nullptr || !known))
    return c.on_host(host::inserted, {}, {sequence, x, position});
  if (list == nullptr) return c.on_host(host::inserted, {}, {sequence, x});
  insert(*list, x, known);
  return sequence;
}

Item written(Call& c, Item sequence, Value x, Value position) {
  Values* list = std::get_if<Values>(&sequence);
  const std::optional<int64_t> known = constant_position(position);
  if (list == nullptr || !known) return c.on_host(host::written, {}, {sequence, x, position});
  write(*list, x, *known);
  return sequence;
}

Item concatenated(Call& c, Item sequence, int64_t axis, bool is_new_axis) {
  Values* list = std::get_if<Values>(&sequence);
  if (list == nullptr) return c.on_host(host::concatenated, {axis, is_new_axis}, {sequence});
  if (list->empty()) throw nothing_to_join();
  if (is_new_axis)
    for (Value& part : *list) part = unsqueeze(part, {axis});
  return concat(*list, axis);
}

Item stacked(Call& c, Item sequence, Value if_empty) {
  return c.on_host(host::concatenated, {0, 1}, {std::move(sequence), if_empty});
}

Translators sequence_ops() { return table; }

}  // namespace graft::onnx
