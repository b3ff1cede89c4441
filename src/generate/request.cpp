#include "generate/request.h"

#include <algorithm>

namespace graft::generate {

void Request::receive(std::span<const float> logits) try {
  if (sampler) {
    tokens.push_back(sampler->pick(logits));
    if (std::ranges::count(stop_tokens, tokens.back()) > 0) finish = Finish::stop;
  } else {
    scores.push_back(log_probability(logits, tokens[scores.size() + 1]));
  }
  if (!finish && awaited() + 1 >= limit) finish = Finish::length;
} catch (const Error& error) {
  failure = error;
}

}  // namespace graft::generate
