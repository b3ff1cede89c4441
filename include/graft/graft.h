// graft's C++ API: load a model, and run it.
#pragma once

#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "graft/custom.h"
#include "graft/error.h"
#include "graft/options.h"
#include "graft/tensor.h"

namespace graft {

GRAFT_API std::string_view version();

/// Opens the options' device and keeps it open, so that sessions with such options find it ready.
/// Nothing needs this call. Each that succeeds is undone by one `finalize`, from any thread.
GRAFT_API void initialize(const Options& options = {});
/// Undoes the latest. A device closes once no session and no tensor needs it either.
GRAFT_API void finalize();
// These count at once, and do their work on another thread.
GRAFT_API std::shared_future<void> initialize_async(const Options& options = {});
GRAFT_API std::shared_future<void> finalize_async();

/// An input or output, as the model declares it.
struct Port {
  struct Axis {
    int64_t size = -1;  ///< -1 if it may vary.
    std::string name;   ///< What the model calls a varying size, if anything.
  };
  std::string name;
  DType dtype = DType::f32;
  bool ranked = true;  ///< False if the model does not even say how many axes there are.
  std::vector<Axis> shape;
  /// It holds complex numbers: the last axis has the real and the imaginary part.
  bool complex = false;
  /// The model overwrites this input. The new value is the output of the same name.
  bool assigned = false;
};

struct RunOptions {
  /// Outputs that the device computes stay in its memory, and the call may return before they are
  /// ready. Any session takes them as inputs; one with the same options, without a copy.
  bool on_device = false;
  /// Is called about ten times a second, while compiling, between kernels and while waiting for a
  /// device. What it throws ends the run.
  std::function<void()> poll;
  /// An assigned input on the host is overwritten if its tensor allocated the elements. Borrowed
  /// ones may be constant, and are only written to if this says that they can be.
  bool write_borrowed = false;
  /// A request on it ends the run with an error, at any of those places.
  std::stop_token stop;
};

class Runner;

/// A model on a device. Many threads may run it at once. It survives `fork`, unless the device has
/// streams.
class GRAFT_API Session {
 public:
  /// Large weights are mapped from the file, which must not change while the session lives. A
  /// Paddle model may also be named by its folder, or by the prefix of its files.
  explicit Session(const std::string& path, const Options& options = {});
  /// Copies the bytes of an ONNX model, an AKG kernel or a compiled model.
  explicit Session(std::span<const std::byte> model, const Options& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;

  /// Gives the outputs in the order of `outputs()`. The first call compiles the model; new sizes
  /// normally compile nothing.
  std::vector<Tensor> run(const std::map<std::string, Tensor>& inputs,
                          const RunOptions& options = {}) const;

  /// The same on another thread. Borrowed inputs must outlive the future, whose end waits for it.
  std::future<std::vector<Tensor>> run_async(std::map<std::string, Tensor> inputs,
                                             RunOptions options = {}) const;

  /// Copies a tensor to the device once, for many runs.
  Tensor to_device(const Tensor& tensor) const;
  /// A tensor over another library's memory on this device, which `owner` keeps alive.
  Tensor borrow(DType dtype, std::vector<int64_t> shape, const Resident::Address& address,
                std::shared_ptr<const void> owner) const;

  /// The memory in which the last run found a weight of the model: in the type and the layout that
  /// its kernel wants, and with all that was folded into it.
  Tensor weight(const std::string& name) const;
  /// The tensor for a ticket of `Trainer::share_weight`, which may be another process's.
  Tensor open_shared(const std::string& ticket) const;

  /// How the last run was carried out, as JSON: `steps`, `fallbacks`, `transfers`, `conversions`
  /// and `peak_bytes`.
  std::string explain() const;
  /// Counters: `kernels_compiled` (compiler runs), `kernels_cached` (found on disk), `programs`,
  /// `runs`, and the engine's `device_bytes` and `peak_device_bytes`, cache included.
  std::map<std::string, int64_t> stats() const;

 private:
  std::shared_ptr<Runner> engine_;
};

}  // namespace graft
