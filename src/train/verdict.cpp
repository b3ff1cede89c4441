#include "train/verdict.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "train/step.h"

namespace graft {
namespace {

constexpr double greatest_scale = 0x1p32;
constexpr int64_t updates_before_growth = 2000;
/// A loss that overflows even at this scale will not recover.
constexpr double least_scale = 0x1p-8;

bool is_finite(const Tensor& tensor) {
  return !is_float(tensor.dtype()) ||
         std::ranges::all_of(elements<double>(tensor.to_host()),
                             [](double x) { return std::isfinite(x); });
}

}  // namespace

bool is_sound(const Evidence& evidence, const Syllabus& syllabus, const Counters& counters,
              bool scales_loss) {
  const auto& [verdict, inputs, labels, has_saturated] = evidence;
  if (const int64_t classes = integers(verdict[Verdict::classes])[0]; classes > 0)
    check_labels(labels, classes);
  const double loss = elements<double>(verdict[Verdict::loss])[0];
  const std::vector<double> squares = elements<double>(verdict[Verdict::squares]);
  const auto spoilt = std::ranges::find_if(squares, [](double x) { return !std::isfinite(x); });
  if (std::isfinite(loss) && spoilt == squares.end() && !(has_saturated && scales_loss))
    return true;

  const std::string symptom =
      !std::isfinite(loss) ? sformat("the loss is {}", std::isnan(loss) ? "NaN" : "infinite")
      : spoilt != squares.end()
          ? sformat("the gradient of '{}' is not finite, or too large to square",
                    syllabus.weight_of(syllabus.parameters[spoilt - squares.begin()]).name)
          : "a number has saturated";
  const auto blame = [&](const std::string& what, const Tensor& tensor) {
    if (!is_finite(tensor))
      throw bad_input("{}, because there is a NaN or an infinity in {}", symptom, what)
          .remedy("clean the data");
  };
  for (const auto& [name, tensor] : inputs) blame(sformat("the input '{}'", name), tensor);
  blame("the labels", labels);
  if (scales_loss && counters.loss_scale > least_scale) return false;
  if (scales_loss)
    throw failure("{}, at any loss scale: the model overflows fp16, or has diverged", symptom)
        .remedy("precision=mixed_bf16, smaller inputs, or a lower learning rate");
  if (counters.updates == 0 || std::isfinite(loss))
    throw failure("{}, although the data are finite", symptom)
        .remedy(
            "smaller inputs, or look for a label out of range, or a logarithm, a root or a "
            "division that meets 0");
  throw failure("{}, although the data are finite: training has diverged", symptom)
      .remedy("a lower learning rate, a warm-up, or clip_norm");
}

void count_batch(Counters& counters, bool has_overflowed, int64_t accumulate, bool scales_loss) {
  ++counters.batches;
  counters.has_overflowed |= has_overflowed;
  if (++counters.accumulated < accumulate) return;
  counters.accumulated = 0;
  if (std::exchange(counters.has_overflowed, false)) {
    ++counters.skipped;
    counters.loss_scale /= 2;
    counters.calm_updates = 0;
    return;
  }
  ++counters.updates;
  if (!scales_loss || ++counters.calm_updates < updates_before_growth) return;
  counters.loss_scale = std::min(counters.loss_scale * 2, greatest_scale);
  counters.calm_updates = 0;
}

}  // namespace graft
