// The course of a loss, as a picture.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace graft {

/// Steps, each with a loss.
using Curve = std::vector<std::pair<double, double>>;

/// An SVG file.
std::string loss_plot(const Curve& training, const Curve& validation);

}  // namespace graft
