// Non-maximum suppression, in Paddle's three forms.
#include <cmath>

#include "import/paddle/ops/common.h"
#include "ops/gather.h"
#include "ops/reduce.h"
#include "ops/serial.h"
#include "ops/suppress.h"

namespace graft::paddle {
namespace {

/// For boxes that are in order already.
Value kept_boxes(Call& c) {
  check_length("the shape", c[0].shape(), 2);
  const Size count = c[0].dim(0);
  const Value kept = c.once([&] {
    return Values{
        flattened(suppress(unsqueeze(cast(c[0], DType::f32), {0}), sizes(c.graph(), {count}, {1}),
                           scalar(c.graph(), DType::f32, c.real("threshold")), count))};
  })[0];
  c.ignore("threshold");
  return as_onnx(c, "Compress", {kept, less_equal(0, kept)});
}

/// The best boxes of each image and class, as [images, classes, rank].
struct Ranking {
  Value order, scores;  ///< The score is minus infinity past the last that is a candidate.
  Value corners;        ///< With a last axis of 4.
  Value counts;         ///< [images, classes].
};

Size at_most(Call& c, std::string_view limit, const Size& size) {
  const int64_t most = c.integer(limit);
  return most < 0 ? size : c.symbols().min(size, most);
}

Ranking ranked(Call& c) {
  const Value boxes = cast(c[0], DType::f32), scores = cast(c[1], DType::f32);
  if (boxes.rank() != 3 || scores.rank() != 3 || !c.symbols().equal(boxes.dim(2), 4))
    throw bad_input("it needs boxes [batch,n,4] and scores [batch,classes,n], not {} and {}",
                    c[0].type(), c[1].type());
  const Value passes = less(c.real("score_threshold"), scores) &
                       ~equal(positions(scores, 1), c.real("background_label"));
  // Few boxes pass the threshold, and only those are worth sorting.
  const Values passed = c.once([&] {
    const Value counts = squeeze(sum(cast(passes, DType::i64), {2}), {2});
    return Values{counts, maximum(max(counts, {0, 1}), 1)};
  });
  const Size longest =
      at_most(c, "nms_top_k", c.symbols().min(c.size_of(passed[1]), scores.dim(2)));
  const Value candidates = select(passes, scores, -HUGE_VAL);
  const Value order = sort(candidates, 2, true, longest);
  return {order, gather(candidates, order, 2),
          gather(unsqueeze(boxes, {1}), unsqueeze(order, {3}), 2), passed[0]};
}

/// Rows of a class, a score and a box; the position of each box; and each image's number of rows.
/// `picked` and `scores` are [images, classes, rank].
Values detections(Call& c, Value picked, Value scores, bool by_class) {
  Graph& graph = c.graph();
  const Size images = scores.dim(0), each = scores.dim(2);
  const Shape flat = {images, scores.dim(1) * each};
  const Size count = at_most(c, "keep_top_k", flat[1]);
  const Values all = c.once([&] {
    Value best = sort(reshape(scores, flat), 1, true, count);
    if (by_class) best = gather(best, sort(best, 1), 1);
    const Value score = gather(reshape(scores, flat), best, 1);
    const Value box = gather(reshape(picked, flat), best, 1);
    const Value rows =
        concat({unsqueeze(cast(best / size_value(graph, each), DType::f32), {2}),
                unsqueeze(score, {2}), gather(cast(c[0], DType::f32), unsqueeze(box, {2}), 1)},
               2);
    return Values{rows, box + positions(box, 0) * size_value(graph, c[0].dim(1)),
                  less(-HUGE_VAL, score)};
  });
  const Value kept = as_onnx(c, "Compress", {iota(graph, images * count), flattened(all[2])});
  return {cast(take(reshape(all[0], {images * count, 6}), kept, 0), c[0].dtype()),
          cast(take(reshape(all[1], {images * count, 1}), kept, 0), DType::i32),
          squeeze(sum(cast(all[2], DType::i32), {1}), {1})};
}

Values suppressed_by_class(Call& c) {
  if (c.real("nms_eta", 1) != 1) throw unsupported("a threshold that adapts, by nms_eta,");
  const Ranking best = ranked(c);
  const Shape lines = best.counts.shape();
  const Size longest = best.order.dim(2), most = at_most(c, "keep_top_k", longest);
  // In pixels, a box includes its far corner.
  const double pixel = c.flag("normalized", true) ? 0 : 1;
  const Value corners =
      best.corners + c.graph().constant(tensor_of(DType::f32, {4}, {0, 0, pixel, pixel}));
  const Value kept =
      reshape(suppress(reshape(corners, {product(lines), longest, 4}), flattened(best.counts),
                       scalar_like(corners, c.real("nms_threshold")), most),
              joined(lines, {most}));
  return detections(c, gather(best.order, kept, 2),
                    select(less(kept, 0), -HUGE_VAL, gather(best.scores, kept, 2)), true);
}

/// The intersection over union of each pair of boxes, which are on the last axis but one.
Value overlaps(Value corners, double pixel) {
  const auto area = [&](Value extent) {
    const Value sides = select(less(extent, 0), 0, extent + pixel);
    return squeeze(reduce(op::reduce_product, sides, {-1}), {-1});
  };
  const Value low = slice(corners, -1, 0, 2), high = slice(corners, -1, 2, 2);
  const Value both = area(minimum(unsqueeze(high, {-2}), unsqueeze(high, {-3})) -
                          maximum(unsqueeze(low, {-2}), unsqueeze(low, {-3})));
  const Value own = area(high - low);
  return select(equal(both, 0), 0, both / (unsqueeze(own, {-1}) + unsqueeze(own, {-2}) - both));
}

/// Each score decays by the box's overlap with the better ones, less what those have suffered.
Values decayed(Call& c) {
  const Ranking best = ranked(c);
  const Value all = overlaps(best.corners, c.flag("normalized", true) ? 0 : 1);
  const Value is_better = less(positions(all, 3), positions(all, 2));
  const Value overlap = select(is_better, all, 0), suffered = swap_axes(max(overlap, {3}), 2, 3);
  const double sigma = c.real("gaussian_sigma", 2);
  const Value decay = c.flag("use_gaussian")
                          ? exp((suffered * suffered - overlap * overlap) * sigma)
                          : (1 - overlap) / (1 - suffered);
  const Value least = squeeze(min(select(is_better & less(decay, 1), decay, 1), {3}), {3});
  const Value scores = best.scores * least;
  return detections(c, best.order,
                    select(less(c.real("post_threshold"), scores), scores, -HUGE_VAL), false);
}

constexpr Row table[] = {
    {"nms", kept_boxes, "Boxes threshold=iou_threshold -> KeepBoxesIdxs"},
    {"multiclass_nms3", suppressed_by_class, "BBoxes Scores RoisNum -> Out Index NmsRoisNum"},
    {"matrix_nms", decayed, "BBoxes Scores -> Out Index RoisNum"},
};

}  // namespace

Rows suppression_ops() { return table; }

}  // namespace graft::paddle
