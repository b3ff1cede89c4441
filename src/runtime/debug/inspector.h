// The options that look at every kernel of a run: `diff`, `check_overflow`, `dump` and `debug`.
#pragma once

#include <atomic>

#include "runtime/debug/dump.h"
#include "runtime/debug/review.h"

namespace graft {

/// For all the runs of those who share a compiler.
class Inspector {
 public:
  explicit Inspector(const Settings& settings);

  /// Throws at a rewrite that is wrong. Null unless there is a `diff`.
  FiringHook reviewer();
  /// Of the last finding.
  std::optional<Reproducer> reproducer() const;
  Oracle& oracle() const { return *oracle_; }
  int64_t rewrites_checked() const { return review_->count(); }

  std::atomic<int64_t> kernels_checked = 0, collectives_checked = 0;

 private:
  friend class Inspection;

  [[noreturn]] void report(Finding finding);

  const Settings& settings_;
  std::unique_ptr<Oracle> oracle_;
  std::unique_ptr<Review> review_;
  std::atomic<bool> has_warned_ = false;
  mutable ForkSafeMutex mutex_;
  std::optional<Reproducer> reproducer_;
};

/// A name for a model's dumps that no other in this process has been given. It removes those that
/// an earlier process left under it.
std::string claim_debug_name(const std::string& model, const Settings& settings);

/// Of one run.
class Inspection {
 public:
  /// With a loss scale, an overflow is no fault: the step is skipped.
  Inspection(Inspector& inspector, const std::string& debug_name, int64_t step,
             bool has_loss_scale);

  /// `source` is what its Program was compiled from, if that is known.
  void begin_stage(const Graph* source, const Tensors& inputs);
  void witness(Scene& scene);

 private:
  bool is_dumped(const Step& step) const;
  /// Throws if a slot no longer holds what was written to it.
  Tensor read(const Scene& scene, size_t position, bool is_written);
  void follow_copy(Scene& scene);
  void launch(Scene& scene, Launched& launched, const Tensors& bytes);
  void check_overflow(const Launched& launched);
  void audit(const Launched& launched);
  void keep_remains(const Error& error, const Launched& launched) const;

  Inspector& inspector_;
  const Settings& settings_;
  const Debugging& wish_;
  const bool has_loss_scale_;
  std::unique_ptr<Dump> dump_;
  const Graph* source_ = nullptr;
  Tensors inputs_;
  std::map<int, uint64_t> checksums_;  ///< By slot.
};

}  // namespace graft
