#include "generate/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"

namespace graft::generate {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

double ramp(double x, double start, double end) {
  return std::clamp((x - start) / std::max(end - start, 1e-3), 0.0, 1.0);
}

}  // namespace

Rope::Rope(const Config& config, int64_t head_size, int64_t context) : context_(context) {
  if (head_size % 2 != 0)
    throw bad_input("a head of size {} cannot be rotated in pairs", head_size);
  std::optional<JsonValue> given = config.find("rope_scaling");
  if (!given || given->members().empty()) given = config.find("rope_parameters");
  const Config scaling = given ? Config(*given) : config;
  for (const Config* each : {&config, &scaling})
    if (each->positive("partial_rotary_factor", 1) != 1)
      throw each->at("partial_rotary_factor").mistaken_for("1");
  theta_ = scaling.positive("rope_theta", config.positive("rope_theta", 10000));
  const std::string_view trained = "original_max_position_embeddings";
  trained_ = config.size(trained, scaling.size(trained, context));
  for (int64_t i = 0; i < head_size; i += 2)
    usual_.push_back(std::pow(theta_, static_cast<double>(-i) / static_cast<double>(head_size)));
  if (given) scale(scaling);
}

void Rope::extend(double factor) {
  const double extended =
      std::min<double>(factor * static_cast<double>(trained_), Config::largest_size);
  context_ = std::max(context_, static_cast<int64_t>(extended));
}

void Rope::scale(const Config& scaling) {
  const std::string kind = scaling.text("rope_type", scaling.text("type", "default"));
  const double extension = static_cast<double>(context_) / static_cast<double>(trained_);
  // "dynamic" changes nothing before the end of the context.
  if (kind == "default" || kind == "dynamic") return;
  if (kind == "llama3") return scale_as_llama3(scaling);
  if (kind == "yarn") return scale_as_yarn(scaling, scaling.positive("factor", extension));
  if (kind == "longrope") return scale_as_longrope(scaling, scaling.positive("factor", extension));
  if (kind != "linear")
    throw bad_input("the rope scaling '{}' is not known", kind)
        .remedy(suggest(kind, {"default", "linear", "dynamic", "llama3", "yarn", "longrope"}));
  for (double& frequency : usual_) frequency /= scaling.positive("factor");
  extend(scaling.positive("factor"));
}

/// Pairs that turned often in training stay as they are, and those that hardly did are slowed.
void Rope::scale_as_llama3(const Config& scaling) {
  const double few = scaling.positive("low_freq_factor"),
               many = scaling.positive("high_freq_factor");
  for (double& frequency : usual_) {
    const double turns = static_cast<double>(trained_) * frequency / full_turn;
    frequency =
        std::lerp(frequency / scaling.positive("factor"), frequency, ramp(turns, few, many));
  }
}

/// The same idea, with a ramp over the pairs' numbers, and sharper attention.
void Rope::scale_as_yarn(const Config& scaling, double factor) {
  extend(factor);
  const auto pairs = static_cast<double>(usual_.size());
  const auto pair_with = [&](double turns) {
    return pairs * std::log(static_cast<double>(trained_) / (turns * full_turn)) / std::log(theta_);
  };
  double first = pair_with(scaling.positive("beta_fast", 32));
  double last = pair_with(scaling.positive("beta_slow", 1));
  if (scaling.flag("truncate", true)) first = std::floor(first), last = std::ceil(last);
  first = std::max(first, 0.0), last = std::min(last, 2 * pairs - 1);
  for (double pair = 0; double& frequency : usual_)
    frequency = std::lerp(frequency, frequency / factor, ramp(pair++, first, last));

  const auto gain = [&](double weight) {
    return 1 + 0.1 * weight * std::log(std::max(factor, 1.0));
  };
  const auto weight = [&](const char* key) {
    return scaling.find(key) ? scaling.at(key).number() : 0;
  };
  const double above = weight("mscale"), below = weight("mscale_all_dim");
  gain_ = scaling.positive("attention_factor",
                           above != 0 && below != 0 ? gain(above) / gain(below) : gain(1));
}

void Rope::scale_as_longrope(const Config& scaling, double factor) {
  const auto slowed = [&](std::string_view key) {
    const std::vector<JsonValue> factors = scaling.at(key).items();
    if (factors.size() != usual_.size())
      throw scaling.at(key).mistaken_for(sformat("{} factors", usual_.size()));
    Frequencies frequencies = usual_;
    for (size_t i = 0; i < factors.size(); ++i) frequencies[i] /= positive_number(factors[i]);
    return frequencies;
  };
  long_ = slowed("long_factor");
  usual_ = slowed("short_factor");
  const double growth = std::log(std::max(factor, 1.0)) / std::log(static_cast<double>(trained_));
  gain_ = scaling.positive("attention_factor", std::sqrt(1 + growth));
}

void Rope::turns(int64_t position, bool is_long, std::span<float> to) const {
  const size_t half = usual_.size();
  for (size_t i = 0; i < half; ++i) {
    // Rounded as it was in training.
    const double angle =
        static_cast<float>(position) * static_cast<float>((is_long ? long_ : usual_)[i]);
    to[i] = to[half + i] = static_cast<float>(gain_ * std::cos(angle));
    to[3 * half + i] = static_cast<float>(gain_ * std::sin(angle));
    to[2 * half + i] = -to[3 * half + i];
  }
}

}  // namespace graft::generate
