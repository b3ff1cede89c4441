#include "cli/loss_plot.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"

namespace graft {
namespace {

constexpr double left = 60, right = 700, top = 40, bottom = 360;

/// From 0 to a round number.
struct Axis {
  explicit Axis(double most) {
    most = std::max(most, 1e-30);
    const double power = std::pow(10, std::floor(std::log10(most / 5)));
    for (const double factor : {10, 5, 2, 1})
      if (factor * power * 8 >= most) tick = factor * power;
    ticks = static_cast<int>(std::ceil(most / tick));
  }
  double share(double value) const { return value / (tick * ticks); }

  double tick = 1;
  int ticks;
};

}  // namespace

std::string loss_plot(const Curve& training, const Curve& validation) {
  double last = 1, worst = 0;
  for (const Curve* curve : {&training, &validation})
    for (const auto& [step, loss] : *curve) {
      last = std::max(last, step);
      worst = std::max(worst, loss);
    }
  const Axis steps(last), losses(worst);
  const auto x = [&](double step) { return left + (right - left) * steps.share(step); };
  const auto y = [&](double loss) { return bottom - (bottom - top) * losses.share(loss); };
  const auto label = [](double across, double down, std::string_view style, const auto& text) {
    return sformat("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", across, down, style, text);
  };

  std::string svg =
      "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 730 405' font-family='sans-serif' "
      "font-size='13'>\n<rect width='730' height='405' fill='white'/>\n";
  for (int i = 0; i <= losses.ticks; ++i) {
    const double loss = i * losses.tick;
    svg += sformat("<path d='M{} {:.1f}H{}' stroke='#ddd'/>\n", left, y(loss), right);
    svg += label(left - 8, y(loss) + 4, "text-anchor='end'", sformat("{:.3g}", loss));
  }
  for (int i = 0; i <= steps.ticks; ++i)
    svg += label(x(i * steps.tick), bottom + 18, "text-anchor='middle'",
                 sformat("{:.9g}", i * steps.tick));
  svg += label((left + right) / 2, bottom + 38, "text-anchor='middle'", "step");

  double legend = left;
  for (const auto& [name, colour, curve] : {std::tuple("training loss", "#1f6fb2", &training),
                                            {"validation loss", "#c8551b", &validation}}) {
    if (curve->empty()) continue;
    std::string points;
    for (const auto& [step, loss] : *curve) points += sformat("{:.1f},{:.1f} ", x(step), y(loss));
    svg += sformat("<polyline points='{}' fill='none' stroke='{}' stroke-width='1.5'/>\n", points,
                   colour);
    svg += sformat("<circle cx='{:.1f}' cy='{:.1f}' r='3' fill='{}'/>\n", x(curve->back().first),
                   y(curve->back().second), colour);
    svg += label(std::exchange(legend, legend + 110), top - 16, sformat("fill='{}'", colour), name);
  }
  return svg + "</svg>\n";
}

}  // namespace graft
