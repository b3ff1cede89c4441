#include "import/akg/desc.h"

#include <algorithm>

#include "base/error.h"

namespace graft::akg {
namespace {

using Kind = JsonValue::Kind;

constexpr size_t most_axes = 16;
constexpr double most_elements = 0x1p40;

/// Of several names for one thing, the first is the one that we write.
template <class T>
using Names = std::initializer_list<std::pair<std::string_view, T>>;

const Names<Format> formats = {
    {"ND", Format::nd},           {"DefaultFormat", Format::nd},
    {"NCHW", Format::nd},         {"NHWC", Format::nd},
    {"HWCN", Format::nd},         {"FRACTAL_NZ", Format::fractal_nz},
    {"NC1HWC0", Format::nc1hwc0}, {"FRACTAL_Z", Format::fractal_z},
};

const Names<DType> dtypes = {
    {"float16", DType::f16}, {"float32", DType::f32},   {"float", DType::f32},
    {"float64", DType::f64}, {"bfloat16", DType::bf16}, {"bool", DType::boolean},
    {"int8", DType::i8},     {"int16", DType::i16},     {"int32", DType::i32},
    {"int64", DType::i64},   {"uint8", DType::u8},      {"uint16", DType::u16},
    {"uint32", DType::u32},  {"uint64", DType::u64},    {"complex64", DType::f32},
};

template <class T>
T named(const Names<T>& table, const JsonValue& json, std::string_view what) {
  const std::string word = json.string();
  std::vector<std::string> names;
  for (const auto& [name, meaning] : table) {
    if (name == word) return meaning;
    names.emplace_back(name);
  }
  throw bad_input("there is no {} '{:.60}'", what, word)
      .remedy(suggest(word, names))
      .at(json.place());
}

template <class T>
std::string_view name_of(const Names<T>& table, T meaning) {
  return std::ranges::find(table, meaning, &std::pair<std::string_view, T>::second)->first;
}

Ints read_shape(const JsonValue& json) {
  Ints shape;
  double count = 1;
  for (const JsonValue& item : json.items()) {
    shape.push_back(item.integer());
    if (shape.back() < 0) throw item.mistaken_for("a fixed size, 0 or more");
    count *= static_cast<double>(std::max<int64_t>(shape.back(), 1));
  }
  if (shape.size() > most_axes || count > most_elements)
    throw bad_input("a tensor may have at most {} axes and 2^40 elements", most_axes)
        .remedy("check the shape")
        .at(json.place());
  return shape.empty() ? Ints{1} : shape;
}

void gather_leaves(const JsonValue& json, std::vector<JsonValue>& leaves) {
  if (!json.is(Kind::list)) return leaves.push_back(json);
  for (const JsonValue& item : json.items()) gather_leaves(item, leaves);
}

Tensor read_value(const JsonValue& json, const Desc& desc) {
  const int64_t count = count_of(desc.shape);
  std::vector<JsonValue> leaves;
  if (count > 0) gather_leaves(json, leaves);  // An empty constant's value is garbage.
  if (std::ssize(leaves) != count && leaves.size() != 1)
    throw bad_input("{} has {} elements, but {} are listed", desc, count, leaves.size())
        .remedy("correct the shape or the value")
        .at(json.place());
  const Ints shape = leaves.size() == 1 ? Ints{} : desc.shape;
  std::vector<double> reals;
  Ints wholes;
  for (const JsonValue& leaf : leaves) {
    if (is_float(desc.dtype)) {
      reals.push_back(leaf.number());
    } else {
      wholes.push_back(desc.dtype == DType::boolean ? leaf.boolean() : leaf.integer());
      if (wholes.back() < lowest(desc.dtype) || wholes.back() > highest(desc.dtype))
        throw leaf.mistaken_for(sformat("a number that fits in {}", desc.type_name()));
    }
  }
  return is_float(desc.dtype) ? tensor_of(DType::f64, shape, reals)
                              : tensor_of_integers(DType::i64, shape, wholes);
}

}  // namespace

std::string_view spelling(Format format) { return name_of(formats, format); }
std::string_view spelling(DType dtype) { return name_of(dtypes, dtype); }
Format read_format(const JsonValue& json) { return named(formats, json, "format"); }
DType read_dtype(const JsonValue& json) { return named(dtypes, json, "data type"); }

Ints read_integers(const JsonValue& json) {
  Ints numbers;
  for (const JsonValue& item : json.is(Kind::list) ? json.items() : std::vector{json}) {
    numbers.push_back(item.integer());
    // Slices say "to the end" with the greatest integer, which would leave no room for arithmetic.
    numbers.back() = std::clamp(numbers.back(), -(int64_t{1} << 60), int64_t{1} << 60);
  }
  return numbers;
}

std::string Desc::str() const {
  return sformat("{}{}{}", type_name(), shape,
                 is_tiled() ? sformat(" in {}", spelling(format)) : "");
}

Desc read_desc(const JsonValue& json, bool may_be_constant) {
  auto text = [&](std::string_view key) {
    const std::optional<JsonValue> found = json.find(key);
    return found ? found->string() : "";
  };
  Desc desc{.name = json.at("tensor_name").string(),
            .dtype = read_dtype(json.at("data_type")),
            .complex = text("data_type") == "complex64",
            .shape = read_shape(json.at("shape")),
            .no_axes = json.at("shape").items().empty()};
  // The selector's callers have no booleans.
  if (desc.dtype == DType::i8 && text("ori_data_type") == "bool") desc.dtype = DType::boolean;
  if (!text("format").empty()) desc.format = read_format(json.at("format"));
  if (const auto value = json.find("value"); value && may_be_constant) {
    desc.value = read_value(*value, desc);
    // A constant takes the format of its op in name only.
    if (desc.shape.size() < 4) desc.format = Format::nd;
  }
  if (const auto before = json.find("ori_shape"); before && desc.is_tiled()) {
    desc.ori_shape = read_shape(*before);
    desc.ori_format = text("ori_format");
  }
  if (desc.complex && (desc.value || desc.is_tiled()))
    throw bad_input("a complex tensor can be neither a constant nor tiled")
        .remedy("make it from its two parts, with Complex")
        .at(json.place());
  return desc;
}

void merge(Desc& known, const Desc& mention) {
  const bool tiles_differ =
      known.is_tiled() && mention.is_tiled() && known.format != mention.format;
  if (known.type_name() != mention.type_name() || known.shape != mention.shape || tiles_differ)
    throw bad_input("'{}' is {} here, but {} before", known.name, mention, known)
        .remedy("describe it in one way");
  if (mention.is_tiled()) known.format = mention.format;
  if (known.ori_shape) return;
  known.ori_shape = mention.ori_shape;
  known.ori_format = mention.ori_format;
}

}  // namespace graft::akg
