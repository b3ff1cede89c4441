#include "train/optimizer.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace graft {
namespace {

using Kind = Optimizer::Kind;

Value sgd_direction(const Optimizer& how, const Rates<Value>& rates, Value g, Values& moments) {
  if (how.momentum == 0) return g;
  moments[0] = moments[0] * how.momentum + g * rates.first_share;
  return how.nesterov ? g + moments[0] * how.momentum : moments[0];
}

Value adam_direction(const Optimizer& how, const Rates<Value>& rates, Value g, Values& moments) {
  moments[0] = moments[0] * how.beta1 + g * (1 - how.beta1);
  moments[1] = moments[1] * how.beta2 + g * g * (1 - how.beta2);
  if (how.amsgrad) moments[2] = maximum(moments[2], moments[1]);
  return moments[0] * rates.first_share / (sqrt(moments.back() * rates.second_share) + how.eps);
}

}  // namespace

Value sum_of_squares(Value x) {
  // The rows of a convolution's weights are too short to sum one by one.
  if (x.rank() > 2) x = reshape(x, {x.dim(0), product(std::span(x.shape()).subspan(1))});
  return reshape(sum_to(x * x, {}), {});
}

Optimizer::Kind optimizer_named(const std::string& name) {
  const std::vector<std::string> names = {"sgd", "adam", "adamw", "lamb"};
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    throw bad_input("there is no optimizer '{}'", name).remedy(suggest(name, names));
  return static_cast<Optimizer::Kind>(found - names.begin());
}

void check(const Optimizer& how) {
  const auto within = [](std::string_view name, double value, double end) {
    if (!(value >= 0 && value < end))
      throw bad_input("the optimizer's {} cannot be {}", name, value)
          .remedy(std::isinf(end) ? "a number that is not negative" : "a number from 0 to below 1");
  };
  for (const auto& [name, value] : {std::pair("lr", how.lr),
                                    {"weight_decay", how.weight_decay},
                                    {"momentum", how.momentum},
                                    {"dampening", how.dampening},
                                    {"eps", how.eps}})
    within(name, value, INFINITY);
  for (const double beta : {how.beta1, how.beta2}) within("beta", beta, 1);
  if (how.kind == Kind::sgd ? how.amsgrad : how.momentum != 0 || how.dampening != 0 || how.nesterov)
    throw bad_input("only SGD has momentum, dampening and nesterov, and it has no amsgrad");
  if (how.nesterov && (how.momentum == 0 || how.dampening != 0))
    throw bad_input("nesterov needs a momentum, and no dampening");
}

std::vector<std::string> moment_names(const Optimizer& how) {
  std::vector<std::string> names;
  if (how.kind != Kind::sgd) names = {"exp_avg", "exp_avg_sq"};
  if (how.momentum != 0) names.emplace_back("momentum_buffer");
  if (how.amsgrad) names.emplace_back("max_exp_avg_sq");
  return names;
}

Rates<double> rates_after(int64_t updates, const Optimizer& how, const Schedule& schedule) {
  const double factor = schedule ? schedule(updates) : 1;
  if (!(factor >= 0) || std::isinf(factor))
    throw bad_input("the schedule gives {} after {} updates", factor, updates)
        .remedy("a factor on the learning rate that is not negative");
  if (how.kind == Kind::sgd) return {how.lr * factor, updates == 0 ? 1 : 1 - how.dampening, 0};
  const auto correction = [&](double beta) { return 1 / (1 - std::pow(beta, updates + 1)); };
  return {how.lr * factor, correction(how.beta1), correction(how.beta2)};
}

Value direction(const Optimizer& how, const Rates<Value>& rates, Value parameter, Value gradient,
                Values& moments) {
  const auto decayed = [&](Value x) {
    return how.weight_decay == 0 ? x : x + parameter * how.weight_decay;
  };
  const Value g = how.maximize ? -gradient : gradient;
  return how.kind == Kind::sgd    ? sgd_direction(how, rates, decayed(g), moments)
         : how.kind == Kind::adam ? adam_direction(how, rates, decayed(g), moments)
                                  : decayed(adam_direction(how, rates, g, moments));
}

// You et al., "Large Batch Optimization for Deep Learning", 2020.
Value trust_ratio(Value parameter_squares, Value direction_squares) {
  const Value size = sqrt(parameter_squares), stride = sqrt(direction_squares);
  return select(less(0, size) & less(0, stride), size / stride, 1);
}

Schedule schedule(const std::string& decay, int64_t total, int64_t warmup) {
  const std::vector<std::string> decays = {"constant", "linear", "cosine"};
  if (std::ranges::count(decays, decay) == 0)
    throw bad_input("there is no schedule '{}'", decay).remedy(suggest(decay, decays));
  if (warmup < 0 || (decay != "constant" && total <= warmup))
    throw bad_input("a schedule of {} updates cannot have a warm-up of {}", total, warmup)
        .remedy("a warm-up that is shorter than the whole");
  return [=](int64_t updates) {
    if (updates < warmup) return static_cast<double>(updates + 1) / static_cast<double>(warmup);
    if (decay == "constant") return 1.0;
    const double done =
        std::min(static_cast<double>(updates - warmup) / static_cast<double>(total - warmup), 1.0);
    return decay == "linear" ? 1 - done : (1 + std::cos(std::numbers::pi * done)) / 2;
  };
}

}  // namespace graft
