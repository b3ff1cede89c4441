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

class Planner {
 public:
  Planner(const std::vector<Step>& kernels, const Graph& graph, const Fusion& fusion)
      : reads_(kernels.size()), writes_(kernels.size()) {
    std::map<int, size_t> numbers;
    for (size_t i = 0; i < kernels.size(); ++i) {
      for (const Value x : kernels[i].region.inputs)
        if (const auto made = numbers.find(fusion.owner(x).id()); made != numbers.end())
          reads_[i].push_back(made->second);
      for (const Value y : kernels[i].region.outputs) {
        writes_[i].push_back(numbers[y.id()] = tensors_.size());
        tensors_.push_back({graph.symbols().hint(y.type().bytes()), i, i});
        if (y == fusion.owner(graph.outputs[0].value)) turn = i + 1;
      }
    }
    for (size_t i = 0; i < kernels.size(); ++i)
      for (const size_t read : reads_[i])
        i < turn ? void(tensors_[read].last_forward = i) : void(tensors_[read].is_saved = true);
    for (const Output& output : graph.outputs)
      if (const auto made = numbers.find(fusion.owner(output.value).id()); made != numbers.end())
        tensors_[made->second].last_forward = SIZE_MAX;
  }

  /// The order of the kernels, if the stretches that end before each of these are run again.
  Positions order(const Positions& cuts) const {
    std::vector<bool> is_gone(tensors_.size());
    for (size_t i = 0; i < tensors_.size(); ++i) {
      const auto next = std::ranges::upper_bound(cuts, tensors_[i].writer);
      is_gone[i] = next != cuts.end() && tensors_[i].last_forward < *next;
    }
    Positions all(turn);
    std::iota(all.begin(), all.end(), 0);
    for (size_t i = turn; i < reads_.size(); ++i) {
      std::set<size_t> again;
      for (Positions pending = reads_[i]; !pending.empty();) {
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
        if (tensors_[i].last_forward != SIZE_MAX && is_alive[i] != alive)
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
  Positions even_cuts(int64_t stretches) const {
    Ints saved(turn + 1), crossing(turn + 1);
    for (const Stored& x : tensors_) {
      if (x.writer >= turn || x.last_forward == SIZE_MAX) continue;
      saved[x.writer + 1] += x.is_saved ? x.bytes : 0;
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

  size_t turn = 0;  ///< The first kernel of the backward pass.

 private:
  struct Stored {
    int64_t bytes;
    size_t writer, last_forward;
    bool is_saved = false;  ///< For the backward pass.
  };

  std::vector<Stored> tensors_;
  std::vector<Positions> reads_, writes_;  ///< By kernel: positions in `tensors_`.
};

Positions named_cuts(std::span<const Step> forward, const std::vector<std::string>& checkpoints) {
  std::map<std::string, size_t> ends;
  for (size_t i = 0; i < forward.size(); ++i)
    for (const Node* node : forward[i].region.nodes)
      for (const auto& origin : node->origins) ends[origin->name] = i + 1;
  std::set<size_t> cuts;
  for (const std::string& pattern : checkpoints) {
    std::vector<std::string> names;
    for (const auto& [name, end] : ends)
      matches_pattern(name, pattern) ? void(cuts.insert(end)) : names.push_back(name);
    if (names.size() == ends.size())
      throw bad_input("no node that is computed matches the checkpoint '{}'", pattern)
          .remedy(nearest(pattern, names).empty() ? "a name from explain()"
                                                  : suggest(pattern, names));
  }
  return {cuts.begin(), cuts.end()};
}

}  // namespace

std::vector<Step> with_recomputation(
    std::vector<Step> kernels, const Graph& graph, const Fusion& fusion, const Recomputation& wish,
    const std::function<int64_t(const std::vector<Step>&)>& bytes_for) {
  if ((wish.checkpoints.empty() && !wish.budget) ||
      std::ranges::all_of(graph.outputs, [](const Output& output) { return !output.overwrites; }))
    return kernels;
  const Planner planner(kernels, graph, fusion);
  const auto in_order = [&](const Positions& order) {
    std::vector<Step> steps;
    for (const size_t i : order) steps.push_back(kernels[i]);
    return steps;
  };
  if (!wish.budget)
    return in_order(
        planner.order(named_cuts(std::span(kernels).first(planner.turn), wish.checkpoints)));

  struct Candidate {
    Positions order;
    int64_t peak;
  };
  std::vector<Candidate> candidates;
  for (const int64_t stretches : {1, 2, 3, 4, 6, 8, 12, 16, 24, 32})
    for (Positions cuts = planner.even_cuts(stretches);; cuts.pop_back()) {
      const Positions order = planner.order(cuts);
      candidates.push_back({order, planner.peak(order)});
      if (cuts.size() < 2) break;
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
