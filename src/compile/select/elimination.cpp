// The tables that mention a variable are its *bucket*. Their sum, at the variable's best state, is
// a table over the others, which takes their place. Where that one would be too large, the bucket
// is split, and each part finds a best state of its own (Dechter and Rish's mini-buckets).
#include "compile/select/elimination.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <utility>

namespace graft {
namespace {

using Variables = std::vector<int>;

/// The entries that may be summed for one problem, and for each variable however many there are.
constexpr size_t all_entries = 1 << 22, fewest_entries = 256;

class Eliminator {
 public:
  explicit Eliminator(const std::vector<int>& states)
      : states_(states),
        buckets_(states.size()),
        degrees_(states.size()),
        picks_(states.size()),
        largest_(std::max(all_entries / std::max<size_t>(states.size(), 16), fewest_entries)) {
    for (int variable = 0; variable < std::ssize(states); ++variable)
      if (states[variable] > 1) queue_.emplace(0, variable);
  }

  /// Tables over the same variables are merged, so that a diamond folds into an edge.
  void add(const CostTable& table) {
    Variables scope;
    std::ranges::copy_if(table.variables, std::back_inserter(scope),
                         [&](int variable) { return states_[variable] > 1; });
    if (scope.empty()) return;
    std::ranges::sort(scope);
    CostTable*& merged = live_[scope];
    if (merged == nullptr) {
      merged = &tables_.emplace_back(CostTable{scope, std::vector<double>(entries(scope))});
      for (const int variable : scope) buckets_[variable].push_back(merged);
      link(scope, +1);
    }
    accumulate(*merged, table);
  }

  /// The loosest variable goes first, so a tree is eaten from its leaves and never widens.
  std::vector<int> run() {
    Variables order;
    while (!queue_.empty())
      eliminate(order.emplace_back(queue_.extract(queue_.begin()).value().second));
    for (auto variable = order.rbegin(); variable != order.rend(); ++variable) decide(*variable);
    return std::move(picks_);
  }

 private:
  size_t entries(const Variables& scope) const {
    size_t count = 1;
    for (const int variable : scope) count *= states_[variable];
    return count;
  }

  void link(const Variables& scope, int sign) {
    for (const int variable : scope) {
      auto waiting = queue_.extract({degrees_[variable], variable});
      if (waiting.empty()) continue;
      waiting.value().first = degrees_[variable] += sign * static_cast<int>(scope.size() - 1);
      queue_.insert(std::move(waiting));
    }
  }

  /// `total` has all of `part`'s variables that have a choice.
  void accumulate(CostTable& total, const CostTable& part) const {
    const Variables& scope = total.variables;
    std::vector<size_t> strides(scope.size());
    size_t stride = 1;
    for (size_t i = part.variables.size(); i-- > 0; stride *= states_[part.variables[i]])
      if (const auto axis = std::ranges::find(scope, part.variables[i]); axis != scope.end())
        strides[axis - scope.begin()] = stride;
    std::vector<int> index(scope.size());
    size_t offset = 0;
    for (double& cost : total.costs) {
      cost += part.costs[offset];
      for (size_t axis = scope.size(); axis-- > 0; index[axis] = 0) {
        offset += strides[axis];
        if (++index[axis] < states_[scope[axis]]) break;
        offset -= strides[axis] * index[axis];
      }
    }
  }

  /// Adds what the tables cost at the variable's best, for each state of the `others`.
  void pass_on(const std::vector<CostTable*>& tables, int variable, const Variables& others) {
    CostTable sum{others, std::vector<double>(entries(others) * states_[variable])};
    sum.variables.push_back(variable);
    for (const CostTable* table : tables) accumulate(sum, *table);
    CostTable least{others};
    for (auto row = sum.costs.begin(); row != sum.costs.end(); row += states_[variable])
      least.costs.push_back(*std::min_element(row, row + states_[variable]));
    add(least);
  }

  void eliminate(int variable) {
    std::vector<CostTable*>& bucket = buckets_[variable];
    std::erase_if(bucket, [&](CostTable* table) { return live_.erase(table->variables) == 0; });
    for (const CostTable* table : bucket) link(table->variables, -1);
    std::ranges::stable_sort(bucket, std::greater(), [](auto* t) { return t->costs.size(); });

    std::vector<CostTable*> part;
    Variables others;
    for (CostTable* table : bucket) {
      Variables own = table->variables, both;
      std::erase(own, variable);
      std::ranges::set_union(others, own, std::back_inserter(both));
      if (!part.empty() && both != others && entries(both) * states_[variable] > largest_) {
        pass_on(std::exchange(part, {}), variable, others);
        both = own;
      }
      others = both;
      part.push_back(table);
    }
    pass_on(part, variable, others);
  }

  /// All others in its bucket are decided by now.
  void decide(int variable) {
    std::vector<double> totals(states_[variable]);
    for (int& state = picks_[variable]; state < states_[variable]; ++state)
      for (const CostTable* table : buckets_[variable]) {
        size_t offset = 0;
        for (const int each : table->variables) offset = offset * states_[each] + picks_[each];
        totals[state] += table->costs[offset];
      }
    picks_[variable] = static_cast<int>(std::ranges::min_element(totals) - totals.begin());
  }

  const std::vector<int>& states_;
  std::deque<CostTable> tables_;
  std::map<Variables, CostTable*> live_;
  std::vector<std::vector<CostTable*>> buckets_;
  std::vector<int> degrees_, picks_;
  std::set<std::pair<int, int>> queue_;  ///< Degree and variable.
  const size_t largest_;
};

}  // namespace

std::vector<int> minimise(const std::vector<int>& states, const std::vector<CostTable>& tables) {
  Eliminator eliminator(states);
  for (const CostTable& table : tables) eliminator.add(table);
  return eliminator.run();
}

}  // namespace graft
