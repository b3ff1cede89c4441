// Norms, resampling and recurrent layers.
#include "import/onnx/lesson.h"
#include "import/paddle/ops/common.h"
#include "ops/gather.h"

namespace graft::paddle {
namespace {

/// A scale or a bias, or what stands for one that is left out.
Value affine(Call& c, size_t input, const Shape& shape, double neutral) {
  return c.has(input) ? reshape(c[input], shape) : broadcast(scalar_like(c[0], neutral), shape);
}

Value batch_normalised(Call& c, Value x) {
  const Value variance = c[2];
  const double momentum = c.real("momentum", 0.9);
  const bool is_testing = c.flag("is_test") && !c.flag("trainable_statistics");
  const bool is_frozen = c.flag("use_global_stats");
  onnx::Lesson* lesson = c.lesson();
  Value* running = nullptr;
  if (lesson != nullptr && lesson->statistics.contains(variance.id()))
    running = &lesson->statistics[variance.id()];
  const Value kept = running != nullptr ? *running * momentum : Value();
  const Value y =
      as_onnx(c, "BatchNormalization",
              {x, affine(c, 3, {x.dim(1)}, 1), affine(c, 4, {x.dim(1)}, 0), c[1], variance},
              {{"epsilon", c.real("epsilon")},
               {"momentum", momentum},
               {"training_mode", int64_t{!is_testing && !is_frozen}}});
  if (running == nullptr) return y;
  // Paddle follows the biased variance, where ONNX's op has followed the unbiased one.
  const int64_t replicas = lesson->replicas.size();
  const Value count =
      size_value(c.graph(), x.dim(0) * product(dims(x, 2, x.rank())) * replicas, running->dtype());
  *running = kept + (*running - kept) * (count - 1) / count;
  return y;
}

Value layer_normalised(Call& c) {
  const Value x = c[0];
  const int axis = normal_axis(c.integer("begin_norm_axis", 1), x.rank());
  const Shape shape = dims(x, axis, x.rank());
  return as_onnx(c, "LayerNormalization", {x, affine(c, 1, shape, 1), affine(c, 2, shape, 0)},
                 {{"axis", int64_t{axis}}, {"epsilon", c.real("epsilon")}});
}

Values with_affine(Call& c, Value x) {
  return {x, affine(c, 1, {x.dim(1)}, 1), affine(c, 2, {x.dim(1)}, 0)};
}

Value group_normalised(Call& c, Value x) {
  return as_onnx(c, "GroupNormalization", with_affine(c, x),
                 {{"num_groups", c.integer("groups")}, {"epsilon", c.real("epsilon")}});
}

Value instance_normalised(Call& c, Value x) {
  return as_onnx(c, "InstanceNormalization", with_affine(c, x), {{"epsilon", c.real("epsilon")}});
}

/// Paddle multiplies by a rounded ratio, which now and then picks another pixel than ONNX's
/// division did for `y`.
Value nearest(Value x, Value y, const std::vector<double>& scales) {
  Graph& graph = x.graph();
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Size from = x.dim(axis), to = y.dim(axis), times = floor_div(to, from);
    if (times.is_constant() && times * from == to &&
        (scales.empty() || scales[axis - 2] == static_cast<double>(times.constant()))) {
      x = onnx::repeat_each(x, axis, times);
      continue;
    }
    const Value ratio =
        scales.empty() ? size_value(graph, from, DType::f32) / size_value(graph, to, DType::f32)
                       : scalar(graph, DType::f32, 1 / scales[axis - 2]);
    const Value picked = cast(cast(iota(graph, to), DType::f32) * ratio, DType::i64);
    x = take(x, minimum(picked, size_value(graph, from - 1)), axis);
  }
  return x;
}

/// The operands are x, the sizes as a tensor, the sizes as a list, and the scales.
Value resized(Call& c, Value x) {
  const Ints axes = axes_between(2, x.rank());
  const Shape listed = sizes_at(c, 2), given = sizes_at(c, 1);
  std::vector<double> scales = c.reals("scale");
  if (c.has(3)) scales = elements<double>(c.known(3));
  if (scales.size() == 1) scales.resize(axes.size(), scales[0]);
  Shape size = {c.integer("out_d", -1), c.integer("out_h", -1), c.integer("out_w", -1)};
  size.erase(size.begin(), size.end() - std::min(std::ssize(axes), std::ssize(size)));
  const bool is_scaled = listed.empty() && given.empty() && !scales.empty() && scales[0] > 0;
  size = !listed.empty() ? listed : !given.empty() ? given : size;

  const std::string_view method =
      c.choice("interp_method", {"nearest", "linear", "bilinear", "trilinear", "bicubic"});
  const std::string_view mode = method == "nearest"   ? "nearest"
                                : method == "bicubic" ? "cubic"
                                                      : "linear";
  const bool by_centres = (c.integer("align_mode", 1) == 0 && mode == "linear") || mode == "cubic";
  const bool by_corners = c.flag("align_corners");
  const Value factors = c.graph().constant(tensor_of(DType::f64, {std::ssize(scales)}, scales));
  const Value y = as_onnx(
      c, "Resize",
      {x, {}, is_scaled ? factors : Value(), is_scaled ? Value() : size_list(c.graph(), size)},
      {{"axes", axes},
       {"mode", mode},
       {"nearest_mode", by_corners ? "round_prefer_ceil" : "floor"},
       {"coordinate_transformation_mode", by_corners   ? "align_corners"
                                          : by_centres ? "pytorch_half_pixel"
                                                       : "asymmetric"}});
  if (mode == "nearest" && !by_corners)
    return nearest(x, y, is_scaled ? scales : std::vector<double>());
  for (const int64_t axis : axes)
    if (mode == "cubic" && !by_corners && c.symbols().equal(y.dim(axis), 1) &&
        !c.symbols().equal(x.dim(axis), 1))
      throw unsupported("bicubic shrinking to one pixel");
  return y;
}

Value affine_grid(Call& c) {
  return as_onnx(c, "AffineGrid", {c[0], size_list(c.graph(), sizes_at(c, 1))},
                 {{"align_corners", c.integer("align_corners")}});
}

Value sampled(Call& c) {
  return as_onnx(c, "GridSample", c.inputs(),
                 {{"mode", c.text("mode")},
                  {"padding_mode", c.text("padding_mode")},
                  {"align_corners", c.integer("align_corners")}});
}

/// One layer's weights of one kind, for all its directions, with the gates in ONNX's order.
Value gate_weights(const Values& all, size_t first, int64_t directions, const Ints& order) {
  Values each;
  for (int64_t direction = 0; direction < directions; ++direction) {
    const Value weights = all[first + 2 * direction];
    check::rank_at_least(weights.type(), 1);
    const Size units = floor_div(weights.dim(0), std::ssize(order));
    Values gates;
    for (const int64_t gate : order) gates.push_back(slice(weights, 0, units * gate, units));
    each.push_back(unsqueeze(concat(gates, 0), {0}));
  }
  return concat(each, 0);
}

/// The operands are x [steps, batch, features], the first states, the weights of every layer and
/// direction and then their biases, the lengths, and the state of a random generator.
Items recurrent_layers(Call& c) {
  c.ignore(4);
  const std::string_view mode = c.choice("mode", {"LSTM", "GRU", "RNN_TANH", "RNN_RELU"});
  const Ints order = mode == "LSTM" ? Ints{0, 3, 1, 2} : mode == "GRU" ? Ints{1, 0, 2} : Ints{0};
  const int64_t directions = c.flag("is_bidirec") ? 2 : 1, layers = c.integer("num_layers");
  const Values firsts = list_at(c, 1), weights = list_at(c, 2);
  if (firsts.size() != (mode == "LSTM" ? 2 : 1))
    throw bad_input("{} first states do not suit the cell {}", firsts.size(), mode);
  if (layers < 1 || std::ssize(weights) != 4 * directions * std::min(layers, std::ssize(weights)))
    throw bad_input("{} weights and biases do not suit {} layers", weights.size(), layers);
  const std::string_view direction = directions == 2 ? "bidirectional" : "forward";
  const Value chance = scalar(c.graph(), DType::f32, c.real("dropout_prob", 0));

  Value x = c[0];
  Values lasts(firsts.size());
  for (int64_t layer = 0; layer < layers; ++layer) {
    const size_t own = 2 * directions * layer, biases = weights.size() / 2 + own;
    const auto part = [&](size_t first) { return gate_weights(weights, first, directions, order); };
    Values inputs = {layer == 0 ? x : dropped_out(c, x, chance), part(own), part(own + 1),
                     concat({part(biases), part(biases + 1)}, 1), c.has(3) ? c[3] : Value()};
    for (const Value first : firsts)
      inputs.push_back(slice(first, 0, layer * directions, directions));
    const auto run = [&](std::string_view op, Setting cell) {
      return as_onnx(
          c, op, inputs,
          {{"direction", direction}, {"hidden_size", c.integer("hidden_size")}, std::move(cell)},
          1 + firsts.size());
    };
    const std::vector<std::string> activations(directions, mode == "RNN_RELU" ? "Relu" : "Tanh");
    const Values results = mode == "LSTM"  ? run(mode, {"input_forget", int64_t{0}})
                           : mode == "GRU" ? run(mode, {"linear_before_reset", int64_t{1}})
                                           : run("RNN", {"activations", activations});
    const Value steps = swap_axes(results[0], 1, 2);
    x = reshape(steps, {steps.dim(0), steps.dim(1), steps.dim(2) * steps.dim(3)});
    for (size_t i = 0; i < lasts.size(); ++i)
      lasts[i] = layer == 0 ? results[i + 1] : concat({lasts[i], results[i + 1]}, 0);
  }
  return {x, {}, lasts};
}

// clang-format off
constexpr Row table[] = {
    {"batch_norm",       on_images<batch_normalised>,
                         "X Mean Variance Scale Bias data_format=data_layout -> Y"},
    {"sync_batch_norm",  on_images<batch_normalised>,
                         "X Mean Variance Scale Bias data_format=data_layout -> Y"},
    {"layer_norm",       layer_normalised,               "X Scale Bias -> Y"},
    {"instance_norm",    on_images<instance_normalised>, "X Scale Bias -> Y"},
    {"group_norm",       on_images<group_normalised>,
                         "X Scale Bias data_format=data_layout -> Y"},

    {"nearest_interp",   on_images<resized>,
                         "nearest_interp_v2: X OutSize SizeTensor[] Scale data_format=data_layout"},
    {"linear_interp",    on_images<resized>,
                         "linear_interp_v2: X OutSize SizeTensor[] Scale data_format=data_layout"},
    {"bilinear_interp",  on_images<resized>,
                         "bilinear_interp_v2: X OutSize SizeTensor[] Scale data_format=data_layout"},
    {"trilinear_interp", on_images<resized>,
                         "trilinear_interp_v2: X OutSize SizeTensor[] Scale data_format=data_layout"},
    {"bicubic_interp",   on_images<resized>,
                         "bicubic_interp_v2: X OutSize SizeTensor[] Scale data_format=data_layout"},
    {"affine_grid",      affine_grid, "Theta OutputShape|output_shape -> Output"},
    {"grid_sample",      sampled, "grid_sampler: X Grid -> Output"},

    {"rnn",              recurrent_layers,
                         "Input PreState[] WeightList[] SequenceLength -> Out DropoutState State[]"},
};
// clang-format on

}  // namespace

Rows layer_ops() { return table; }

}  // namespace graft::paddle
