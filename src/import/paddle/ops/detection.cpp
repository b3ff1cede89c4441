// The boxes of detectors: priors, decoding, and pooling over regions.
#include <cmath>

#include "import/paddle/ops/common.h"
#include "ops/reduce.h"
#include "ops/serial.h"

namespace graft::paddle {
namespace {

Value table_like(Value like, const Ints& shape, const std::vector<double>& numbers) {
  return like.graph().constant(tensor_of(like.dtype(), shape, numbers));
}

/// The column and the row of each pixel of an image, as [height, width, 2].
Value pixels_of(Value image) {
  const Shape shape = {image.dim(2), image.dim(3), 1};
  const auto counting = [&](int axis) {
    return broadcast(along(iota(image.graph(), shape[axis]), axis, 3), shape);
  };
  return cast(concat({counting(1), counting(0)}, 2), image.dtype());
}

/// Its width and its height.
Value extent_of(Value image, DType dtype) {
  check_length("the shape", image.shape(), 4);
  return sizes(image.graph(), {image.dim(3), image.dim(2)}, {2}, dtype);
}

Values yolo_boxes(Call& c) {
  const Value x = widened(c[0]);
  const Value grid = extent_of(x, x.dtype());
  const std::vector<double> anchor_sizes = c.reals("anchors");
  const int64_t anchors = std::ssize(anchor_sizes) / 2, classes = c.integer("class_num");
  check_length("anchors", anchor_sizes, 2 * anchors);
  const int64_t skipped = c.flag("iou_aware") ? anchors : 0;
  const auto by_anchor = [&](const Size& start, const Size& length, const Size& each) {
    const Value part = slice(x, 1, start, length);
    return transpose(reshape(part, {x.dim(0), anchors, each, x.dim(2), x.dim(3)}), {0, 1, 3, 4, 2});
  };
  const Value cells = by_anchor(skipped, x.dim(1) - skipped, Size(classes) + 5);
  Value confidence = sigmoid(slice(cells, 4, 4, 1));
  if (const double share = c.real("iou_aware_factor", 0.5); skipped > 0)
    confidence = pow(confidence, 1 - share) * pow(sigmoid(by_anchor(0, anchors, 1)), share);

  const Value image = reshape(cast(reverse(c[1], 1), x.dtype()), {x.dim(0), 1, 1, 1, 2});
  const double reach = c.real("scale_x_y", 1);
  const Value centre =
      (pixels_of(x) + sigmoid(slice(cells, 4, 0, 2)) * reach - (reach - 1) / 2) * image / grid;
  const Value half = exp(slice(cells, 4, 2, 2)) * table_like(x, {anchors, 1, 1, 2}, anchor_sizes) *
                     image / (grid * (2 * c.real("downsample_ratio")));
  const Value boxes =
      c.flag("clip_bbox", true)
          ? concat({maximum(centre - half, 0), minimum(centre + half, image - 1)}, 4)
          : concat({centre - half, centre + half}, 4);
  const auto listed = [&](Value y) {
    y = select(less(confidence, c.real("conf_thresh")), 0, y);
    return cast(reshape(y, {x.dim(0), x.dim(2) * x.dim(3) * anchors, y.dim(4)}), c[0].dtype());
  };
  return {listed(boxes), listed(confidence * sigmoid(slice(cells, 4, 5, classes)))};
}

/// Half the width and half the height of each of a pixel's boxes.
std::vector<double> prior_halves(Call& c) {
  std::vector<double> ratios = {1};
  const bool flips = c.flag("flip", true), square_first = c.flag("min_max_aspect_ratios_order");
  for (const double ratio : c.reals("aspect_ratios")) {
    if (std::ranges::any_of(ratios, [&](double r) { return std::abs(r - ratio) < 1e-6; })) continue;
    ratios.push_back(ratio);
    if (flips) ratios.push_back(1 / ratio);
  }
  const std::vector<double> least = c.reals("min_sizes"), most = c.reals("max_sizes");
  if (!most.empty()) check_length("max_sizes", most, least.size());
  std::vector<double> halves;
  for (size_t i = 0; i < least.size(); ++i) {
    const auto start = std::ssize(halves);
    for (const double ratio : ratios)
      halves.insert(halves.end(),
                    {least[i] * std::sqrt(ratio) / 2, least[i] / std::sqrt(ratio) / 2});
    if (!most.empty())
      halves.insert(square_first ? halves.begin() + start + 2 : halves.end(), 2,
                    std::sqrt(least[i] * most[i]) / 2);
  }
  return halves;
}

Values prior_boxes(Call& c) {
  const Value x = c[0];
  const Value image = extent_of(c[1], x.dtype());
  const std::vector<double> steps = {c.real("step_w", 0), c.real("step_h", 0)};
  const Value usual = image / extent_of(x, x.dtype());
  const Value step = steps[0] == 0 || steps[1] == 0 ? usual : table_like(x, {2}, steps);
  const Value centre = unsqueeze((pixels_of(x) + c.real("offset", 0.5)) * step, {2});
  const std::vector<double> halves = prior_halves(c), variances = c.reals("variances");
  check_length("variances", variances, 4);
  const Value half = table_like(x, {std::ssize(halves) / 2, 2}, halves);
  const Value boxes = concat({(centre - half) / image, (centre + half) / image}, 3);
  return {c.flag("clip", true) ? clamp(boxes, scalar_like(x, 0), scalar_like(x, 1)) : boxes,
          broadcast(table_like(x, {4}, variances), boxes.shape())};
}

/// The operands are the priors, their variances, and the offsets to decode.
Value decoded_boxes(Call& c) {
  c.choice("code_type", {"decode_center_size"});
  const int64_t across = c.integer("axis", 0) == 0 ? 0 : 1;
  const double pixel = c.flag("box_normalized", true) ? 0 : 1;
  const Value priors = unsqueeze(c[0], {across});
  const std::vector<double> variances = c.reals("variance");
  const Value offsets = c.has(1) ? c[2] * unsqueeze(c[1], {across})
                        : variances.empty()
                            ? c[2]
                            : c[2] * table_like(c[2], {std::ssize(variances)}, variances);
  const Value size = slice(priors, -1, 2, 2) - slice(priors, -1, 0, 2) + pixel;
  const Value centre = slice(priors, -1, 0, 2) + size * (slice(offsets, -1, 0, 2) + 0.5);
  const Value half = exp(slice(offsets, -1, 2, 2)) * size / 2;
  return concat({centre - half, centre + half - pixel}, -1);
}

/// The third operand has the number of boxes in each image.
Value aligned_regions(Call& c) {
  const Value boxes = positions(c[1], 0);
  const Value ends =
      c.has(2) ? scan(op::add, cast(c[2], DType::i64), 0) : size_value(c.graph(), c[1].dim(0));
  const Value images = squeeze(sum(cast(less_equal(ends, boxes), DType::i64), {1}), {1});
  return as_onnx(
      c, "RoiAlign", {c[0], c[1], images},
      {{"output_height", c.integer("pooled_height")},
       {"output_width", c.integer("pooled_width")},
       {"spatial_scale", c.real("spatial_scale")},
       {"sampling_ratio", c.integer("sampling_ratio")},
       {"coordinate_transformation_mode", c.flag("aligned") ? "half_pixel" : "output_half_pixel"}});
}

constexpr Row table[] = {
    {"yolo_box", yolo_boxes, "X ImgSize -> Boxes Scores"},
    {"prior_box", prior_boxes, "Input Image -> Boxes Variances"},
    {"box_coder", decoded_boxes, "PriorBox PriorBoxVar TargetBox -> OutputBox"},
    {"roi_align", aligned_regions, "X ROIs RoisNum"},
};

}  // namespace

Rows detection_ops() { return table; }

}  // namespace graft::paddle
