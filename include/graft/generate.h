// Generating text with a language model, as token ids. docs/generation.md has the details.
#pragma once

#include <optional>

#include "graft/graft.h"

namespace graft {

using Tokens = std::vector<int64_t>;
/// Is called about ten times a second. What it throws ends the call, and harms no other request.
using Poll = std::function<void()>;

struct GeneratorSettings {
  std::string weights = "keep";     ///< As they are stored; or rounded to "int8" or "int4".
  std::string cache_dtype = "f32";  ///< Or "f16".
  /// For all requests together. Without it, one context, or 16 in the host's memory; at most 1 GiB.
  std::optional<int64_t> cache_tokens;
  int64_t block_size = 16;    ///< The tokens in a block of the cache.
  int64_t step_tokens = 256;  ///< The most that one run of the model takes in.
};

struct Sampling {
  /// Without it, an answer goes on to a stop token, or until the context or the cache is full.
  std::optional<int64_t> max_new_tokens;
  /// At 0 the likeliest token is taken. That is the default, or 1 if `top_k` or `top_p` is set.
  std::optional<double> temperature;
  int64_t top_k = 0;  ///< 0 for all.
  double top_p = 1;
  uint64_t seed = 0;
  /// Such a token is the last of its answer. By default, the folder's `eos_token_id`.
  std::optional<Tokens> stop_tokens;
};

/// Many threads may use it at once. It has no thread of its own: whoever waits for a token runs the
/// model, for all open requests in one batch.
class GRAFT_API Generator {
 public:
  /// An open request. Destroying it cancels it. It may outlive its generator.
  class GRAFT_API Stream {
   public:
    enum class Finish { stop, length, cancelled };

    Stream(Stream&&) noexcept;
    Stream& operator=(Stream&&) noexcept;
    ~Stream();

    /// Nothing after the last token.
    std::optional<int64_t> next(const Poll& poll = {});
    /// Also drops the tokens that were not read yet.
    void cancel();
    /// Nothing while there are tokens to come.
    std::optional<Finish> finish_reason() const;

   private:
    friend class Generator;
    class Ticket;
    explicit Stream(std::unique_ptr<Ticket> ticket);

    std::unique_ptr<Ticket> ticket_;
  };

  /// Loads `config.json` and safetensors files, which must not change while it lives, and compiles
  /// the model for every length and batch size.
  explicit Generator(const std::string& folder, const GeneratorSettings& settings = {},
                     const Options& options = {});

  /// The new tokens for each prompt.
  std::vector<Tokens> generate(const std::vector<Tokens>& prompts, const Sampling& sampling = {},
                               const Poll& poll = {}) const;
  Stream stream(const Tokens& prompt, const Sampling& sampling = {}) const;
  /// The logarithm of the probability of each token but the first, given those before it.
  std::vector<float> score(const Tokens& tokens, const Poll& poll = {}) const;

  /// The most tokens that a prompt and its answer can have together.
  int64_t context() const;
  /// Of the last step, as `Session::explain`.
  std::string explain() const;
  /// A session's, and `steps`, `preemptions`, `shared_tokens`, `blocks` and `blocks_in_use`.
  std::map<std::string, int64_t> stats() const;

 private:
  class Engine;
  std::shared_ptr<Engine> engine_;
};

}  // namespace graft
