#include "train/holdings.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "device/resident.h"

namespace graft {
namespace {

using Learner = Syllabus::Learner;

Tensor zeros(DType dtype, Ints shape) {
  Tensor tensor(dtype, std::move(shape));
  std::memset(tensor.data(), 0, tensor.bytes());
  return tensor;
}

/// As much of a strategy as decides which ranks may come to differ.
std::string arrangement(const Mesh& mesh) {
  return sformat("data={},pipeline={},tensor={},shards={},team={}", mesh.strategy.data,
                 mesh.strategy.pipeline, mesh.strategy.tensor, mesh.shards, mesh.team);
}

/// Null for the optimiser's state.
Tensor* first_of(const Syllabus& syllabus, size_t state) {
  for (const auto* learners : {&syllabus.parameters, &syllabus.statistics})
    if (const auto found = std::ranges::lower_bound(*learners, state, {}, &Learner::value);
        found != learners->end() && found->value == state)
      return &syllabus.network->weights[found->weight].first;
  return nullptr;
}

}  // namespace

Tensor Holdings::at_start(size_t state) const {
  const Port& port = division_.syllabus.state[state];
  if (loaded_) return loaded_->whole(port.name);
  const Tensor* first = first_of(division_.syllabus, state);
  if (first == nullptr) return zeros(port.dtype, shape_of(port));
  return first->dtype() == port.dtype ? *first : converted(*first, port.dtype);
}

Tensor Holdings::own_at_start(size_t state, const Piece& piece) const {
  const Port& port = division_.syllabus.state[state];
  if (!loaded_ && first_of(division_.syllabus, state) == nullptr)
    return zeros(port.dtype, piece.shape());
  // Under the same strategy, a rank goes on with its own version.
  if (loaded_ && loaded_->strategy == arrangement(division_.mesh))
    for (const Checkpoint::Stored& each : loaded_->tensors.at(port.name))
      if (each.rank == job_.rank() && each.piece == piece) return cloned(each.tensor);
  const Tensor all = at_start(state);
  Tensor own = piece.taken_from(all);
  drop_pages(all.data(), all.bytes());
  return own;
}

std::vector<Tensor>& Holdings::tensors() {
  if (!tensors_.empty()) return tensors_;
  const Syllabus& syllabus = division_.syllabus;
  const bool is_on_host = syllabus.training.offload || device_.space() == Space::host;
  std::vector<Tensor> made;
  for (size_t i = 0; i < syllabus.state.size(); ++i) {
    const std::optional<Piece> piece = division_.piece(i);
    const Tensor own = piece ? own_at_start(i, *piece) : Tensor(syllabus.state[i].dtype, {0});
    made.push_back(is_on_host || !piece ? own : to_device(device_, own));
  }
  for (size_t i = 0; i < made.size(); ++i)
    if (Tensor* first = first_of(syllabus, i))
      *first = without_elements(first->dtype(), first->shape());
  loaded_.reset();
  return tensors_ = std::move(made);
}

Tensor Holdings::whole(size_t state) const {
  if (tensors_.empty()) return at_start(state);
  const Group group = division_.mesh.copy_group();
  std::vector<std::optional<Piece>> pieces;
  for (const int64_t rank : group.ranks) pieces.push_back(division_.piece(state, rank));
  if (std::ranges::all_of(pieces, [](const auto& piece) { return piece && piece->is_whole(); }))
    return tensors_[state].to_host();

  const DType dtype = tensors_[state].dtype();
  const Piece any = std::ranges::max(pieces).value();
  const Tensor own = pieces[group.self] ? tensors_[state].to_host() : zeros(dtype, any.shape());
  const Tensor all(dtype, {group.size(), own.count()});
  job_.exchange({.kind = Exchange::Kind::all_gather,
                 .ranks = group.ranks,
                 .self = group.self,
                 .dtype = dtype,
                 .count = own.count()},
                own, all);
  Tensor result(dtype, any.whole);
  for (size_t i = 0; i < pieces.size(); ++i)
    if (const std::optional<Piece>& piece = pieces[i])
      piece->put_into(result, carve(all, i * own.bytes(), dtype, own.shape()));
  return result;
}

std::string Holdings::share(size_t state, graft_reach reach) {
  if (const auto found = shared_.find(state); found != shared_.end()) {
    if (found->second.first < reach)
      throw bad_input("it is shared already, and not for remote access")
          .remedy("ask for that first");
    return found->second.second.ticket;
  }
  const Tensor& own = tensors()[state];
  const SharedTensor fresh = allocate_shared(device_, own.dtype(), own.shape(), reach);
  shared_[state] = {reach, fresh};
  publish();
  return fresh.ticket;
}

void Holdings::publish() {
  for (const auto& [state, shared] : shared_) {
    const Tensor& memory = shared.second.tensor;
    overwrite(memory, tensors()[state]);
    // Kernels then update it where it lies, if they can.
    if (!division_.syllabus.training.offload) tensors()[state] = memory;
  }
}

void Holdings::add_to(Checkpoint& checkpoint) const {
  const Syllabus& syllabus = division_.syllabus;
  const Mesh& mesh = division_.mesh;
  checkpoint.strategy = arrangement(mesh);
  const auto add = [&](size_t i, const Piece& piece, const Tensor& tensor) {
    checkpoint.tensors[syllabus.state[i].name] = {{mesh.rank, piece, tensor}};
  };
  if (tensors_.empty()) {
    for (size_t i = 0; i < syllabus.state.size() && mesh.rank == 0; ++i)
      add(i, {shape_of(syllabus.state[i])}, at_start(i));
    return;
  }
  // The first holder in each team saves. Accumulated gradients differ even within one.
  const auto save = [&](size_t i) { add(i, division_.piece(i).value(), tensors_[i]); };
  for (const Learner& each : syllabus.statistics)
    if (mesh.rank == mesh.rank_of(mesh.replicas(mesh.team)[0], 0, 0)) save(each.value);
  for (const size_t i : division_.held()) {
    const Learner& each = syllabus.parameters[i];
    const bool is_first = division_.holders(i, mesh.replicas(mesh.team, mesh.shards)).self == 0;
    if (each.gradients && (is_first || checkpoint.counters.accumulated > 0)) save(*each.gradients);
    if (!is_first) continue;
    save(each.value);
    std::ranges::for_each(each.moments, save);
  }
}

void Holdings::replace_by(Checkpoint checkpoint) {
  const Syllabus& syllabus = division_.syllabus;
  for (const Port& port : syllabus.state) {
    const auto found = checkpoint.tensors.find(port.name);
    if (found == checkpoint.tensors.end()) throw bad_input("the checkpoint has no '{}'", port.name);
    const Checkpoint::Stored& any = found->second[0];
    const Type wanted{port.dtype, shape_of(shape_of(port))},
        stored{any.tensor.dtype(), shape_of(any.piece.whole)};
    if (stored != wanted)
      throw bad_input("'{}' is {} in the checkpoint, and {} here", port.name, stored, wanted);
  }
  for (const auto& [name, all] : checkpoint.tensors)
    if (std::ranges::count(syllabus.state, name, &Port::name) == 0)
      throw bad_input("the checkpoint has '{}', which this trainer has no use for", name);
  if (checkpoint.counters.accumulated >= syllabus.training.accumulate)
    throw bad_input("the checkpoint has accumulated {} batches", checkpoint.counters.accumulated);
  tensors_.clear();
  loaded_ = std::move(checkpoint);
}

}  // namespace graft
