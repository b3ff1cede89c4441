// One text that the model works on: a prompt to answer, or tokens to score.
#pragma once

#include "generate/blocks.h"
#include "generate/sampling.h"

namespace graft::generate {

/// The empty text before a prompt. Long ones, whose positions turn at other speeds, have their own.
constexpr Prefix usual_root = -1, long_root = -2;

struct Request {
  using Finish = Generator::Stream::Finish;

  /// The position whose logits it needs next.
  int64_t awaited() const { return sampler ? std::ssize(tokens) - 1 : std::ssize(scores); }
  /// The tokens that go into the model: all that will be followed by another.
  int64_t input_length() const { return std::min(std::ssize(tokens), limit - 1); }
  bool is_over() const { return finish || failure; }
  /// Takes the logits of the awaited position.
  void receive(std::span<const float> logits);

  Tokens tokens;  ///< The prompt, and the answer so far.
  int64_t prompt_length = 0;
  int64_t limit = 0;               ///< Of the two together.
  std::optional<Sampler> sampler;  ///< Without one, it is scored.
  Tokens stop_tokens;
  std::vector<float> scores;
  std::optional<Finish> finish;
  std::optional<Error> failure;

  Prefix root = usual_root;
  /// Its part of the cache, which it loses when it is pre-empted.
  struct Lease {
    std::vector<BlockPool::Block> blocks;
    int64_t cached = 0;          ///< Tokens.
    Prefix prefix = usual_root;  ///< Of its full blocks.
  } lease;
};

}  // namespace graft::generate
