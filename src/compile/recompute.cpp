#include "compile/recompute.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace graft {
namespace {

/// Positions in the list of kernels.
using Positions = std::vector<size_t>;

/// By forward pass: the kernels before which a stretch of it ends.
using Cuts = std::map<int64_t, Positions>;

/// 0 unless it belongs to a forward pass.
int64_t pass_of(const Step& kernel) { return std::max<int64_t>(kernel.region.anchor->pass(), 0); }

class Planner {
 public:
  Planner(const std::vector<Step>& kernels, const Graph& graph, const Fusion& fusion)
      : kernels_(kernels), reads_(kernels.size()), writes_(kernels.size()) {
    constexpr int64_t mere_number = 8;
    std::map<int, size_t> numbers;
    for (size_t i = 0; i < kernels.size(); ++i) {
      const int64_t pass = pass_of(kernels[i]);
      if (pass > 0) ends[pass] = i + 1;
      for (const Value x : kernels[i].region.inputs)
        if (const auto made = numbers.find(fusion.owner(x).id()); made != numbers.end()) {
          Stored& read = tensors_[reads_[i].emplace_back(made->second)];
          (pass > 0 ? read.last_forward : read.last_backward) = i;
          read.stays |= pass > 0 && pass != read.pass;
        }
      for (const Value y : kernels[i].region.outputs) {
        writes_[i].push_back(numbers[y.id()] = tensors_.size());
        const int64_t bytes = graph.symbols().hint(y.type().bytes());
        tensors_.push_back({bytes, pass, i, i, 0,
                            pass == 0 || bytes <= mere_number || kernels[i].is_collective()});
      }
    }
    for (const Output& output : graph.outputs)
      if (const auto made = numbers.find(fusion.owner(output.value).id()); made != numbers.end())
        tensors_[made->second].stays = tensors_[made->second].is_output = true;
  }

  /// The last stretch of a pass is only worth running again if another pass comes between.
  Cuts with_ends(Cuts cuts) const {
    std::set<int64_t> waiting;
    for (const Stored& x : tensors_)
      if (const auto next = ends.upper_bound(x.pass);
          !x.stays && next != ends.end() && x.last_backward >= next->second)
        waiting.insert(x.pass);
    for (const int64_t pass : waiting) cuts[pass].push_back(ends.at(pass));
    return cuts;
  }

  /// The order of the kernels, if the stretches that end at these are run again.
  Positions order(Cuts cuts) const {
    std::vector<bool> is_gone;
    for (const Stored& x : tensors_) {
      const auto next = std::ranges::upper_bound(cuts[x.pass], x.writer);
      is_gone.push_back(!x.stays && next != cuts[x.pass].end() && x.last_forward < *next);
    }
    Positions all;
    for (size_t i = 0; i < reads_.size(); ++i) {
      std::set<size_t> again;
      for (Positions pending = pass_of(kernels_[i]) > 0 ? Positions() : reads_[i];
           !pending.empty();) {
        const size_t needed = pending.back(), writer = tensors_[needed].writer;
        pending.pop_back();
        if (!is_gone[needed] || !again.insert(writer).second) continue;
        for (const size_t written : writes_[writer]) is_gone[written] = false;
        pending.insert(pending.end(), reads_[writer].begin(), reads_[writer].end());
      }
      all.insert(all.end(), again.begin(), again.end());
      all.push_back(i);
    }
    return all;
  }

  /// The most bytes that are alive at once.
  int64_t peak(const Positions& order) const {
    std::vector<bool> is_alive(tensors_.size());
    int64_t now = 0, most = 0;
    const auto set = [&](const Positions& tensors, bool alive) {
      for (const size_t i : tensors)
        if (!tensors_[i].is_output && is_alive[i] != alive)
          now += (is_alive[i] = alive) ? tensors_[i].bytes : -tensors_[i].bytes;
    };
    for (auto kernel = order.rbegin(); kernel != order.rend(); ++kernel) {
      set(reads_[*kernel], true);
      most = std::max(most, now);
      set(writes_[*kernel], false);
    }
    return most;
  }

  /// Into stretches that save about equally much, each cut where the least crosses it.
  Positions even_cuts(int64_t pass, int64_t stretches) const {
    Ints saved(ends.at(pass) + 1), crossing(ends.at(pass) + 1);
    for (const Stored& x : tensors_) {
      if (x.pass != pass || x.stays) continue;
      saved[x.writer + 1] += x.last_backward > 0 ? x.bytes : 0;
      crossing[x.writer + 1] += x.bytes;
      crossing[x.last_forward + 1] -= x.bytes;
    }
    for (Ints* list : {&saved, &crossing})
      std::partial_sum(list->begin(), list->end(), list->begin());
    const auto reached = [&](int64_t halves) {
      return std::ranges::lower_bound(saved, saved.back() / (2 * stretches) * halves) -
             saved.begin();
    };
    Positions cuts;
    for (int64_t i = 1; i < stretches; ++i) {
      const auto from = crossing.begin() + reached(2 * i - 1),
                 to = crossing.begin() + reached(2 * i + 1);
      if (from != to) cuts.push_back(std::min_element(from, to) - crossing.begin());
    }
    return cuts;
  }

  std::map<int64_t, size_t> ends;  ///< By forward pass.

 private:
  struct Stored {
    int64_t bytes, pass;
    size_t writer, last_forward, last_backward;
    bool stays;  ///< Whether it is never made again.
    bool is_output = false;
  };

  const std::vector<Step>& kernels_;
  std::vector<Stored> tensors_;
  std::vector<Positions> reads_, writes_;  ///< By kernel: positions in `tensors_`.
};

Cuts named_cuts(const std::vector<Step>& kernels, const Recomputation& wish) {
  std::map<std::string, std::map<int64_t, size_t>> ends;  // By node, and by pass.
  for (size_t i = 0; i < kernels.size(); ++i)
    for (const Node* node : kernels[i].region.nodes)
      for (const auto& origin : node->origins)
        if (origin->pass > 0 && origin->pass == pass_of(kernels[i]))
          ends[origin->name][origin->pass] = i + 1;
  Cuts cuts;
  for (const auto& [name, by_pass] : ends) {
    if (std::ranges::any_of(wish.checkpoints, std::bind_front(matches_pattern, name)))
      for (const auto& [pass, end] : by_pass) cuts[pass].push_back(end);
  }
  for (auto& [pass, positions] : cuts) std::ranges::sort(positions);
  return cuts;
}

}  // namespace

std::vector<Step> with_recomputation(
    std::vector<Step> kernels, const Graph& graph, const Fusion& fusion, const Recomputation& wish,
    const std::function<int64_t(const std::vector<Step>&)>& bytes_for) {
  if ((wish.checkpoints.empty() && !wish.budget) || std::ranges::none_of(kernels, pass_of))
    return kernels;
  const Planner planner(kernels, graph, fusion);
  const auto in_order = [&](const Positions& order) {
    std::vector<Step> steps;
    for (const size_t i : order) steps.push_back(kernels[i]);
    return steps;
  };
  if (!wish.budget) return in_order(planner.order(planner.with_ends(named_cuts(kernels, wish))));

  struct Candidate {
    Positions order;
    int64_t peak;
  };
  std::vector<Candidate> candidates;
  for (const int64_t stretches : {1, 2, 3, 4, 6, 8, 12, 16, 24, 32}) {
    Cuts cuts;
    for (const auto& [pass, end] : planner.ends) cuts[pass] = planner.even_cuts(pass, stretches);
    cuts = planner.with_ends(std::move(cuts));
    for (int64_t fewer = 0; fewer <= stretches; ++fewer) {
      const Positions order = planner.order(cuts);
      candidates.push_back({order, planner.peak(order)});
      for (auto& [pass, positions] : cuts)
        if (!positions.empty()) positions.pop_back();
    }
  }
  std::ranges::stable_sort(candidates, {}, [](const Candidate& each) { return each.order.size(); });
  for (const auto& [order, peak] : candidates)
    if (peak <= *wish.budget && bytes_for(in_order(order)) <= *wish.budget) return in_order(order);

  std::vector<Step> least = in_order(std::ranges::min(candidates, {}, &Candidate::peak).order);
  if (const int64_t bytes = bytes_for(least); *wish.budget > 0 && bytes > *wish.budget)
    throw bad_input(
        "a step needs {:.1f} MiB with the most recomputation, and the budget is {:.1f} MiB",
        static_cast<double>(bytes) / 0x1p20, static_cast<double>(*wish.budget) / 0x1p20)
        .remedy("a larger budget, or smaller batches with accumulation");
  return least;
}

}  // namespace graft
