// Each task is a variable. So is each tensor that several tasks read in forms of their choosing:
// its state is the set of forms that it is converted to. That keeps every table to two variables,
// and a tree a tree.
#include "compile/select/puzzle.h"

#include <algorithm>
#include <bit>

#include "compile/select/elimination.h"

namespace graft {
namespace {

using Forms = std::vector<int>;

/// With more forms to choose from, each reader of a tensor is charged for its own conversion.
constexpr size_t most_shared_forms = 8;
constexpr int most_sweeps = 4;

void insert(Forms& forms, int form) {
  if (std::ranges::count(forms, form) == 0) forms.push_back(form);
}

/// By the set, as a mask of bits.
std::vector<double> subset_sums(const std::vector<double>& numbers) {
  std::vector<double> sums(size_t{1} << numbers.size());
  for (size_t set = 1; set < sums.size(); ++set)
    sums[set] = sums[set & (set - 1)] + numbers[std::countr_zero(set)];
  return sums;
}

class Solver {
 public:
  explicit Solver(const Puzzle& puzzle) : puzzle_(puzzle), tasks_(puzzle.tasks) {
    for (int task = 0; task < std::ssize(tasks_); ++task) {
      const auto& [reads, writes, ways] = tasks_[task];
      for (const int tensor : reads)
        if (auto& readers = tensors_[tensor].readers; readers.empty() || readers.back() != task)
          readers.push_back(task);
      for (size_t i = 0; i < writes.size(); ++i) {
        tensors_.resize(std::max<size_t>(tensors_.size(), writes[i] + 1));
        tensors_[writes[i]] = {task, i};
      }
      states_.push_back(static_cast<int>(ways.size()));
      CostTable& own = tables_.emplace_back(CostTable{{task}});
      for (const Puzzle::Way& way : ways) own.costs.push_back(way.cost);
    }
  }

  std::vector<int> run() {
    for (int tensor = 0; tensor < std::ssize(tensors_); ++tensor) add_tables(tensor);
    picks_ = minimise(states_, tables_);
    picks_.resize(tasks_.size());
    for (int task = 0; task < std::ssize(tasks_); ++task) count_takes(task, +1);
    for (int sweep = 0; sweep < most_sweeps; ++sweep)
      if (!improve_each()) break;
    return std::move(picks_);
  }

 private:
  struct Tensor {
    int writer = 0;
    size_t position = 0;
    std::vector<int> readers;
    std::vector<std::pair<int, int>> takers;  ///< Each form, and how many take it as picked.
  };

  Forms taken(int tensor, int task, int way) const {
    Forms forms;
    for (size_t i = 0; i < tasks_[task].reads.size(); ++i)
      if (tasks_[task].reads[i] == tensor) insert(forms, tasks_[task].ways[way].takes[i]);
    return forms;
  }

  double conversion(int tensor, int writers_way, int form) const {
    const Tensor& own = tensors_[tensor];
    return puzzle_.conversion(tensor, tasks_[own.writer].ways[writers_way].gives[own.position],
                              form);
  }

  /// What it costs to make these forms, for each of the writer's ways.
  void add_row(CostTable& table, int tensor, const Forms& forms) const {
    for (int way = 0; way < states_[tensors_[tensor].writer]; ++way) {
      double& total = table.costs.emplace_back();
      for (const int form : forms) total += conversion(tensor, way, form);
    }
  }

  void add_tables(int tensor) {
    const int writer = tensors_[tensor].writer;
    // A form that some reader takes in any case is free for the others.
    Forms certain, optional;
    std::vector<int> choosers;
    for (const int reader : tensors_[tensor].readers) {
      const Forms first = taken(tensor, reader, 0);
      bool chooses = false;
      for (int way = 1; way < states_[reader]; ++way)
        chooses |= taken(tensor, reader, way) != first;
      for (int way = 0; way < states_[reader]; ++way)
        for (const int form : taken(tensor, reader, way))
          insert(chooses ? optional : certain, form);
      if (chooses) choosers.push_back(reader);
    }
    const auto is_certain = [&](int form) { return std::ranges::count(certain, form) > 0; };
    std::erase_if(optional, is_certain);

    if (states_[writer] > 1) add_row(tables_.emplace_back(CostTable{{writer}}), tensor, certain);
    if (choosers.size() > 1 && optional.size() <= most_shared_forms)
      return share(tensor, choosers, optional);
    for (const int reader : choosers) {
      CostTable& table = tables_.emplace_back(CostTable{{reader, writer}});
      for (int way = 0; way < states_[reader]; ++way) {
        Forms forms = taken(tensor, reader, way);
        std::erase_if(forms, is_certain);
        add_row(table, tensor, forms);
      }
    }
  }

  void share(int tensor, const std::vector<int>& readers, const Forms& forms) {
    const int writer = tensors_[tensor].writer, made = static_cast<int>(states_.size());
    states_.push_back(1 << forms.size());
    std::vector<double> prices(forms.size()), dearest(forms.size());
    CostTable& making = tables_.emplace_back(CostTable{{writer, made}});
    for (int way = 0; way < states_[writer]; ++way) {
      for (size_t i = 0; i < forms.size(); ++i)
        dearest[i] = std::max(dearest[i], prices[i] = conversion(tensor, way, forms[i]));
      std::ranges::copy(subset_sums(prices), std::back_inserter(making.costs));
    }

    // Missing a form is never cheaper than making it. An infinite price would mislead mini-buckets.
    const std::vector<double> fines = subset_sums(dearest);
    for (const int reader : readers) {
      CostTable& missing = tables_.emplace_back(CostTable{{reader, made}});
      for (int way = 0; way < states_[reader]; ++way) {
        size_t needs = 0;
        for (const int form : taken(tensor, reader, way))
          needs |= size_t{1} << (std::ranges::find(forms, form) - forms.begin());
        for (size_t set = 0; set < fines.size(); ++set)
          missing.costs.push_back(fines[needs & ~set & (fines.size() - 1)]);
      }
    }
  }

  void count_takes(int task, int sign) {
    for (size_t i = 0; i < tasks_[task].reads.size(); ++i) {
      auto& takers = tensors_[tasks_[task].reads[i]].takers;
      const int form = tasks_[task].ways[picks_[task]].takes[i];
      const auto found = std::ranges::find(takers, form, &std::pair<int, int>::first);
      (found != takers.end() ? *found : takers.emplace_back(form, 0)).second += sign;
    }
  }

  /// Picks a way, and gives all the costs that depend on it.
  double try_way(int task, int way, const std::vector<int>& touched) {
    count_takes(task, -1);
    picks_[task] = way;
    count_takes(task, +1);
    double total = tasks_[task].ways[way].cost;
    for (const int tensor : touched)
      for (const auto& [form, count] : tensors_[tensor].takers)
        if (count > 0) total += conversion(tensor, picks_[tensors_[tensor].writer], form);
    return total;
  }

  /// Mends what the approximations got wrong, as far as one task can.
  bool improve_each() {
    bool improved = false;
    for (int task = 0; task < std::ssize(tasks_); ++task) {
      if (states_[task] == 1) continue;
      std::vector<int> touched = tasks_[task].writes;
      for (const int tensor : tasks_[task].reads) insert(touched, tensor);
      const int old = picks_[task];
      std::vector<double> totals;
      for (int way = 0; way < states_[task]; ++way) totals.push_back(try_way(task, way, touched));
      const auto best = std::ranges::min_element(totals);
      const bool gains = *best < totals[old];
      try_way(task, gains ? static_cast<int>(best - totals.begin()) : old, touched);
      improved |= gains;
    }
    return improved;
  }

  const Puzzle& puzzle_;
  const std::vector<Puzzle::Task>& tasks_;
  std::vector<Tensor> tensors_;
  std::vector<int> states_, picks_;
  std::vector<CostTable> tables_;
};

}  // namespace

std::vector<int> solve(const Puzzle& puzzle) { return Solver(puzzle).run(); }

}  // namespace graft
