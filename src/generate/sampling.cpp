#include "generate/sampling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/error.h"

namespace graft::generate {
namespace {

struct Candidate {
  float weight;
  int32_t token;

  /// The likelier first.
  bool operator<(const Candidate& other) const {
    return weight != other.weight ? weight > other.weight : token < other.token;
  }
};
using Candidates = std::vector<Candidate>;

/// Refuses logits that are not all finite.
float highest_of(std::span<const float> logits) {
  // In lanes, which the compiler may turn into vectors.
  constexpr size_t lanes = 16;
  std::array<float, lanes> highest{}, spoiled{};
  highest.fill(logits[0]);
  const auto note = [&](size_t lane, float logit) {
    highest[lane] = std::max(highest[lane], logit), spoiled[lane] += logit * 0;
  };
  size_t i = 0;
  for (; i + lanes <= logits.size(); i += lanes)
    for (size_t lane = 0; lane < lanes; ++lane) note(lane, logits[i + lane]);
  for (; i < logits.size(); ++i) note(0, logits[i]);
  if (std::isnan(std::accumulate(spoiled.begin(), spoiled.end(), 0.0F)))
    throw failure("the model's logits are infinite or NaN")
        .remedy("check the weights; in 16 bits, try the cache and the precision at f32");
  return std::ranges::max(highest);
}

double total_of(const Candidates& candidates) {
  double total = 0;
  for (const Candidate& candidate : candidates) total += candidate.weight;
  return total;
}

/// The first at which the weights add up to more than `amount`, or the last.
size_t reaching(const Candidates& candidates, double amount) {
  size_t i = 0;
  while (i + 1 < candidates.size() && (amount -= candidates[i].weight) >= 0) ++i;
  return i;
}

void keep_nucleus(Candidates& candidates, double share) {
  const double total = total_of(candidates);
  // All those below this cannot make up the part that is left out. That spares sorting them.
  const double slight = (1 - share) * total / static_cast<double>(candidates.size());
  std::erase_if(candidates, [&](const Candidate& each) { return each.weight < slight; });
  std::sort(candidates.begin(), candidates.end());
  candidates.resize(reaching(candidates, share * total) + 1);
}

}  // namespace

Sampler::Sampler(const Sampling& sampling)
    : temperature_(sampling.temperature.value_or(sampling.top_k > 0 || sampling.top_p < 1 ? 1 : 0)),
      top_p_(sampling.top_p),
      top_k_(sampling.top_k),
      chance_(sampling.seed) {
  if (!std::isfinite(temperature_) || temperature_ < 0)
    throw bad_input("temperature cannot be {}", temperature_)
        .remedy("0 for the likeliest token, or a positive number");
  if (top_k_ < 0)
    throw bad_input("top_k cannot be {}", top_k_).remedy("a count, or 0 for all tokens");
  if (!(top_p_ > 0 && top_p_ <= 1))
    throw bad_input("top_p cannot be {}", top_p_).remedy("a share above 0, or 1 for all tokens");
}

int64_t Sampler::pick(std::span<const float> logits) {
  const float highest = highest_of(logits);
  if (temperature_ == 0) return std::ranges::find(logits, highest) - logits.begin();
  Candidates candidates(logits.size());
  for (int32_t token = 0; Candidate & each : candidates) each = {logits[token], token}, ++token;
  if (top_k_ > 0 && top_k_ < std::ssize(candidates)) {
    std::partial_sort(candidates.begin(), candidates.begin() + top_k_, candidates.end());
    candidates.resize(top_k_);
  }
  for (Candidate& each : candidates)
    each.weight =
        std::exp(static_cast<float>(std::max((each.weight - highest) / temperature_, -200.0)));
  if (top_p_ < 1) keep_nucleus(candidates, top_p_);
  // The standard's distributions differ between libraries.
  const double draw = std::ldexp(static_cast<double>(chance_() >> 11), -53);
  return candidates[reaching(candidates, draw * total_of(candidates))].token;
}

float log_probability(std::span<const float> logits, int64_t token) {
  const float highest = highest_of(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - highest);
  return static_cast<float>(logits[token] - highest - std::log(total));
}

}  // namespace graft::generate
