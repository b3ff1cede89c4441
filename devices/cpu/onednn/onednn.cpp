#include "onednn.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>
#include <unordered_map>

#include "plan.h"

namespace graft::cpu {
namespace {

using Memory = std::shared_ptr<const dnnl::memory>;

// A child would wait for ever for the OpenMP threads of its parent, so they end before a fork.
[[maybe_unused]] const int fork_handler =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);

/// The calling thread's OpenMP setting may be another library's, so it is put back.
class Threads {
 public:
  explicit Threads(int count) { omp_set_num_threads(count); }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

/// Kernels for other sizes share it, if they want the same layout.
Memory packed(const Plan::Argument& weight) {
  static std::mutex mutex;
  static std::multimap<uint64_t, std::weak_ptr<const dnnl::memory>> alive;
  {
    const std::lock_guard lock(mutex);
    for (auto [at, end] = alive.equal_range(weight.value->weight); at != end; ++at)
      if (Memory found = at->second.lock(); found && found->get_desc() == weight.wanted)
        return found;
  }
  dnnl::memory from(weight.given, engine(), const_cast<void*>(weight.value->constant));
  const auto to = std::make_shared<dnnl::memory>(weight.wanted, engine());
  dnnl::stream stream(engine());
  dnnl::reorder(from, *to).execute(stream, from, *to);
  stream.wait();
  const std::lock_guard lock(mutex);
  std::erase_if(alive, [](const auto& entry) { return entry.second.expired(); });
  alive.emplace(weight.value->weight, to);
  return to;
}

void clamp(float* to, const float* from, int64_t count, Plan::Limits limits) {
  const float low = limits.low;
  const float high = limits.high;
#pragma omp parallel for simd if (parallel : count > 16384)
  for (int64_t i = 0; i < count; ++i) {
    const float raised = from[i] < low ? low : from[i];
    to[i] = high < raised ? high : raised;
  }
}

void* address(graft_buffer buffer) {
  return reinterpret_cast<char*>(buffer.memory) + buffer.offset;
}

class Planned final : public Primitive {
 public:
  Planned(const graft_region& region, int threads) : threads_(threads) {
    const Plan planned = plan(region);
    limits_ = planned.limits;
    const graft_value& result = *region.outputs[0];
    count_ =
        std::accumulate(result.shape, result.shape + result.rank, int64_t{1}, std::multiplies());
    if (planned.primitive) {
      primitive_ = dnnl::primitive(planned.primitive.get());
      scratch_ = planned.primitive.scratchpad_desc();
    }
    for (const Plan::Argument& argument : planned.arguments) {
      // The output comes just after the inputs.
      const auto position =
          std::find(region.inputs, region.inputs + region.input_count, argument.value) -
          region.inputs;
      arguments_.push_back({argument.role, static_cast<size_t>(position), argument.wanted,
                            argument.value->weight != 0 ? packed(argument) : nullptr});
    }
  }

  size_t workspace() const override { return scratch_.get_size(); }

  void launch(const graft_launch& launch) const override {
    const Threads threads(threads_);
    std::unordered_map<int, dnnl::memory> memories;
    for (const auto& [role, position, desc, weight] : arguments_)
      memories[role] =
          weight ? *weight : dnnl::memory(desc, engine(), address(launch.buffers[position]));
    if (primitive_) {
      if (workspace() > 0)
        memories[DNNL_ARG_SCRATCHPAD] = {scratch_, engine(), address(launch.scratch)};
      dnnl::stream stream(engine());
      primitive_.execute(stream, memories);
      stream.wait();
    }
    auto data = [&](int role) { return static_cast<float*>(memories[role].get_data_handle()); };
    if (limits_)
      clamp(data(DNNL_ARG_DST), data(primitive_ ? DNNL_ARG_DST : DNNL_ARG_SRC), count_, *limits_);
  }

 private:
  struct Argument {
    int role;
    size_t position;  ///< Among a launch's buffers.
    dnnl::memory::desc desc;
    Memory weight;
  };

  int threads_;
  dnnl::primitive primitive_;
  dnnl::memory::desc scratch_;
  std::vector<Argument> arguments_;
  std::optional<Plan::Limits> limits_;
  int64_t count_ = 0;
};

void supports(const graft_region& region, graft_terms& terms, int thread_count) {
  const Threads threads(thread_count);
  const graft_node& node = *region.nodes[0];
  if (node.result_count != 1 || node.operand_count == 0)
    throw std::invalid_argument("oneDNN has no faithful kernel for it");
  thread_local std::vector<Order> orders;
  orders = region.node_count == 1 ? preferred_orders(node) : std::vector<Order>();
  plan(region, orders);
  for (size_t i = 0; i < orders.size(); ++i)
    (i < node.operand_count ? terms.operand_layouts[i] : terms.result_layouts[0]).order =
        orders[i].data();
}

std::unique_ptr<Primitive> prepare(const graft_region& region, int thread_count) {
  const Threads threads(thread_count);
  return std::make_unique<Planned>(region, thread_count);
}

}  // namespace
}  // namespace graft::cpu

const graft::cpu::OneDnn graft_onednn = {graft::cpu::supports, graft::cpu::prepare};
