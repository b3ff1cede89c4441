// The public API, over the Runner.
#include "base/error.h"
#include "device/resident.h"
#include "device/shared_memory.h"
#include "graft/graft.h"
#include "runtime/named_weight.h"
#include "runtime/open.h"
#include "runtime/report.h"

namespace graft {

std::string_view version() { return GRAFT_VERSION; }

Session::Session(const std::string& path, const Options& options)
    : engine_(open_runner(ModelFile::open(path), Settings(options))) {}

Session::Session(std::span<const std::byte> model, const Options& options)
    : engine_(open_runner(
          ModelFile::copy_of({reinterpret_cast<const char*>(model.data()), model.size()}),
          Settings(options))) {}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const std::vector<Port>& Session::inputs() const { return engine_->model().inputs; }
const std::vector<Port>& Session::outputs() const { return engine_->model().outputs; }

std::vector<Tensor> Session::run(const std::map<std::string, Tensor>& inputs,
                                 const RunOptions& options) const {
  return engine_->run(inputs, options);
}

std::future<std::vector<Tensor>> Session::run_async(std::map<std::string, Tensor> inputs,
                                                    RunOptions options) const {
  return std::async(std::launch::async,
                    [engine = engine_, inputs = std::move(inputs), options = std::move(options)] {
                      return engine->run(inputs, options);
                    });
}

Tensor Session::weight(const std::string& name) const { return named_weight(*engine_, name); }

Tensor Session::open_shared(const std::string& ticket) const {
  return graft::open_shared(engine_->device(), ticket);
}

Tensor Session::to_device(const Tensor& tensor) const {
  return graft::to_device(engine_->device(), tensor);
}

Tensor Session::borrow(DType dtype, std::vector<int64_t> shape, const Resident::Address& address,
                       std::shared_ptr<const void> owner) const {
  return graft::borrow(engine_->device(), dtype, std::move(shape), address, std::move(owner));
}

std::string Session::explain() const {
  const std::optional<RunRecord> run = engine_->last_run();
  if (!run) throw bad_input("there is nothing to explain yet").remedy("run the model first");
  return report(*run, engine_->device());
}

std::map<std::string, int64_t> Session::stats() const { return engine_->stats(); }

}  // namespace graft
