#include "import/akg/select/search.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>
#include <utility>

namespace graft::akg {
namespace {

/// For each tensor, a bit for each value that it may still take.
using Domains = std::vector<uint32_t>;

constexpr uint32_t bit(uint8_t value) { return uint32_t{1} << value; }

bool is_open(const Rule& rule, const Tuple& offer, const Domains& domains) {
  for (size_t i = 0; i < offer.size(); ++i) {
    if ((domains[rule.tensors[i]] & bit(offer[i])) == 0) return false;
    for (size_t j = 0; j < i; ++j)
      if (rule.tensors[j] == rule.tensors[i] && offer[j] != offer[i]) return false;
  }
  return true;
}

/// Rules, and the pruning that they imply.
class Network {
 public:
  explicit Network(size_t tensors) : domains(tensors, ~uint32_t{0}), watchers_(tensors) {}

  /// False if no solution is left.
  bool add(const Rule& rule) {
    for (const size_t tensor : rule.tensors) watchers_[tensor].push_back(rules.size());
    rules.push_back(rule);
    return prune(domains, {rules.size() - 1});
  }

  /// The value must be open, and then a solution with it exists.
  void fix(Domains& state, size_t tensor, uint8_t value) const {
    if (std::exchange(state[tensor], bit(value)) != bit(value)) prune(state, watchers_[tensor]);
  }

  std::vector<Rule> rules;
  Domains domains;

 private:
  /// A domain shrinks only a few times, so this visits each rule only a few times.
  bool prune(Domains& state, std::vector<size_t> pending) const {
    while (!pending.empty()) {
      const Rule& rule = rules[pending.back()];
      pending.pop_back();
      for (size_t i = 0; i < rule.tensors.size(); ++i) {
        uint32_t supported = 0;
        for (const Tuple& offer : rule.offers)
          if (is_open(rule, offer, state)) supported |= bit(offer[i]);
        if (supported == 0) return false;
        const size_t tensor = rule.tensors[i];
        if (std::exchange(state[tensor], supported) != supported)
          pending.insert(pending.end(), watchers_[tensor].begin(), watchers_[tensor].end());
      }
    }
    return true;
  }

  std::vector<std::vector<size_t>> watchers_;
};

/// Numbers the classes of tensors that some rule ties to one value.
std::vector<size_t> classes_of(const Network& network) {
  std::vector<size_t> parent(network.domains.size());
  std::iota(parent.begin(), parent.end(), 0);
  auto root = [&](size_t x) {
    while (parent[x] != x) x = parent[x] = parent[parent[x]];
    return x;
  };
  for (const Rule& rule : network.rules)
    for (size_t i = 0; i < rule.tensors.size(); ++i)
      for (size_t j = 0; j < i; ++j)
        if (std::ranges::all_of(rule.offers, [&](const Tuple& x) { return x[i] == x[j]; }))
          parent[root(rule.tensors[i])] = root(rule.tensors[j]);
  std::vector<size_t> number(parent.size()), classes;
  for (size_t x = 0, count = 0; x < parent.size(); ++x)
    if (parent[x] == x) number[x] = count++;
  for (size_t x = 0; x < parent.size(); ++x) classes.push_back(number[root(x)]);
  return classes;
}

/// The same problem over those classes. A run of elementwise ops becomes one tensor and one rule,
/// so that it is not walked again for each answer. A repeated rule has nothing left to choose.
Network contracted(const Network& whole, const std::vector<size_t>& classes) {
  Network smaller(classes.empty() ? 0 : std::ranges::max(classes) + 1);
  std::set<Rule> seen;
  for (Rule rule : whole.rules) {
    for (size_t& tensor : rule.tensors) tensor = classes[tensor];
    if (seen.insert(rule).second) smaller.add(rule);
  }
  return smaller;
}

class Enumeration {
 public:
  Enumeration(const Network& network, std::vector<size_t> ports, size_t most)
      : network_(network), ports_(std::move(ports)), most_(most) {}

  /// Finds every answer, in no useful order. False if there are too many.
  bool branch(const Domains& state, size_t next = 0, size_t depth = 0) {
    while (next < ports_.size() && std::has_single_bit(state[ports_[next]])) ++next;
    // Each level of branching holds at least one more answer, which also bounds the recursion.
    if (std::max(depth, answers_.size()) >= most_) return false;
    if (next == ports_.size()) {
      Tuple& answer = answers_.emplace_back(first_path(state), Tuple()).second;
      for (const size_t port : ports_) answer.push_back(std::countr_zero(state[port]));
      return true;
    }
    for (uint32_t left = state[ports_[next]]; left != 0; left &= left - 1) {
      Domains narrower = state;
      network_.fix(narrower, ports_[next], std::countr_zero(left));
      if (!branch(narrower, next + 1, depth + 1)) return false;
    }
    return true;
  }

  std::vector<Tuple> in_order() && {
    std::ranges::sort(answers_);
    std::vector<Tuple> tuples;
    for (auto& [path, answer] : answers_) tuples.push_back(std::move(answer));
    return tuples;
  }

 private:
  /// The offer that each rule has taken when the depth-first search first finds these ports.
  Tuple first_path(Domains state) const {
    Tuple path;
    for (const Rule& rule : network_.rules) {
      const auto offer = std::ranges::find_if(
          rule.offers, [&](const Tuple& each) { return is_open(rule, each, state); });
      path.push_back(static_cast<uint8_t>(offer - rule.offers.begin()));
      for (size_t i = 0; i < offer->size(); ++i) network_.fix(state, rule.tensors[i], (*offer)[i]);
    }
    return path;
  }

  const Network& network_;
  const std::vector<size_t> ports_;
  const size_t most_;
  std::vector<std::pair<Tuple, Tuple>> answers_;  ///< Each after its first path.
};

}  // namespace

std::variant<std::vector<Tuple>, Conflict, TooMany> search(const std::vector<Rule>& rules,
                                                           const std::vector<size_t>& ports,
                                                           size_t most_answers) {
  size_t tensors = 0;
  for (const Rule& rule : rules) tensors = std::max(tensors, std::ranges::max(rule.tensors) + 1);
  Network whole(tensors);
  for (const Rule& rule : rules) {
    Conflict conflict{whole.rules.size()};
    for (const size_t tensor : rule.tensors) conflict.open.push_back(whole.domains[tensor]);
    if (!whole.add(rule)) return conflict;
  }
  const std::vector<size_t> classes = classes_of(whole);
  const Network network = contracted(whole, classes);
  std::vector<size_t> shown;
  for (const size_t port : ports) shown.push_back(classes[port]);
  Enumeration enumeration(network, shown, most_answers);
  if (!enumeration.branch(network.domains)) return TooMany{};
  return std::move(enumeration).in_order();
}

}  // namespace graft::akg
