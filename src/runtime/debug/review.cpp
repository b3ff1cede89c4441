#include "runtime/debug/review.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "base/hash.h"
#include "runtime/debug/excerpt.h"
#include "runtime/debug/shrink.h"

namespace graft {
namespace {

/// No rule looks further back. An operand that one drops would lead to the model's inputs.
constexpr size_t farthest = 128;
/// Rewrites may round more often, and Winograd's convolutions do so by far.
constexpr double slack = 5;

/// The nearest first, without `start`, and without going past those that it `stops` at.
Values ancestors(Value start, const std::function<bool(Value)>& stops = {}) {
  Values found = {start};
  std::set<int> seen;
  for (size_t i = 0; i < std::min(found.size(), farthest); ++i)
    for (const Value x : i > 0 && stops && stops(found[i]) ? Values() : found[i]->operands)
      if (seen.insert(x.id()).second) found.push_back(x);
  return {found.begin() + 1, found.end()};
}

bool is_weight(Value value) {
  const Values all = ancestors(value);
  const auto varies = [](Value x) { return x->is(leaf::input) || x->is(Op::Kind::collective); };
  return all.size() < farthest && !varies(value) && std::ranges::none_of(all, varies);
}

/// Integers other than bytes may be indices.
Tensor made_up(DType dtype, const Ints& shape, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::normal_distribution<double> normal;
  std::vector<double> numbers(count_of(shape));
  const uint64_t range = dtype == DType::i8 || dtype == DType::u8 ? 128 : 2;
  for (double& x : numbers)
    x = is_float(dtype) ? normal(random) : static_cast<double>(random() % range);
  return tensor_of(dtype, shape, numbers);
}

/// Both sides of a firing, from the values that they have in common.
class Sides {
 public:
  /// No cut is made at the new values in `related`, by id.
  Sides(const Firing& firing, const std::set<int>& related) : firing_(firing) {
    std::set<int> images;
    for (const Value x : ancestors(firing.old))
      if (!related.contains(firing.pass[x].id())) images.insert(firing.pass[x].id());
    const auto is_shared = [&](Value x) {
      return (images.contains(x.id()) || x->is(leaf::input)) && !is_weight(x);
    };
    fresh_cuts_ = is_shared(firing.fresh) ? Values{firing.fresh} : cuts_of(firing.fresh, is_shared);
    old_cuts_ = cuts_of(firing.old, [&](Value x) {
      return std::ranges::count(fresh_cuts_, firing.pass[x]) > 0 || x->is(leaf::input) ||
             x->is(Op::Kind::collective);
    });
  }

  Graph old_side() const { return excerpt(old_cuts_, {firing_.old}, hints()); }
  Graph fresh_side() const { return excerpt(fresh_cuts_, {firing_.fresh}, hints()); }
  Tensors old_inputs() const {
    Tensors all;
    for (const Value x : old_cuts_) all.push_back(data_for(firing_.pass[x]));
    return all;
  }
  Tensors fresh_inputs() const {
    Tensors all;
    for (const Value x : fresh_cuts_) all.push_back(data_for(x));
    return all;
  }

  /// Adds the cuts that are computed from others, which the rule may have counted on.
  bool find_related(std::set<int>& related) const {
    const size_t before = related.size();
    for (const Value cut : fresh_cuts_)
      if (const Values all = ancestors(cut);
          std::ranges::find_first_of(all, fresh_cuts_) != all.end())
        related.insert(cut.id());
    return related.size() > before;
  }

 private:
  static Values cuts_of(Value root, const std::function<bool(Value)>& stops) {
    const Values all = ancestors(root, stops);
    Values cuts;
    for (size_t i = 0; i < all.size(); ++i)
      if (stops(all[i]) || (i + 1 >= farthest && !is_weight(all[i]))) cuts.push_back(all[i]);
    return cuts;
  }

  const Ints& hints() const { return firing_.old.graph().symbols().hints(); }
  Tensor data_for(Value fresh) const {
    return made_up(fresh.dtype(), evaluate(fresh.shape(), hints()), fresh.id());
  }

  const Firing& firing_;
  Values old_cuts_, fresh_cuts_;
};

uint64_t kind_of(const Firing& firing, const Graph& old) {
  uint64_t hash = hash_bytes(firing.rule);
  for (const Node& node : old.nodes())
    hash = hash_mix(hash, node.is(leaf::constant) && node.type().count() != 1
                              ? hash_bytes(node.type().str())
                              : node.signature());
  return hash;
}

std::optional<Mismatch> mismatch_of(const Firing& firing, Oracle& oracle, std::set<int>& related) {
  for (;;) {
    const Sides sides(firing, related);
    const Graph old = sides.old_side();
    std::optional<Mismatch> found;
    try {
      found = oracle.judge(old, sides.old_inputs(),
                           oracle.run(widened(sides.fresh_side()), sides.fresh_inputs()),
                           {.factor = slack, .ignores_non_finite = true});
    } catch (const Error&) {
      return std::nullopt;  // A made-up index is out of range.
    }
    if (!found || !sides.find_related(related)) return found;
  }
}

/// Whether the rule also goes wrong when this graph is compiled by itself.
bool shows(std::string_view rule, const Graph& graph, Oracle& oracle) try {
  bool is_wrong = false;
  const FiringHook check = [&](const Firing& firing) {
    std::set<int> related;
    is_wrong = is_wrong || (firing.rule == rule && mismatch_of(firing, oracle, related));
  };
  rewrite(rewrite(graph, raising_rules(), check), simplifying_rules(), check);
  return is_wrong;
} catch (const Error&) {
  return false;  // The finding matters more than its reproducer's size.
}

}  // namespace

std::optional<Finding> Review::check(const Firing& firing) {
  if (count_of(evaluate(firing.old.shape(), firing.old.graph().symbols().hints())) == 0) return {};
  std::set<int> related;
  if (!seen_.insert(kind_of(firing, Sides(firing, related).old_side())).second) return {};
  const std::optional<Mismatch> found = mismatch_of(firing, oracle_, related);
  if (!found) return {};
  const Graph least = shrunk(Sides(firing, related).old_side(),
                             [&](const Graph& part) { return shows(firing.rule, part, oracle_); });
  Tensors inputs;
  for (const Value x : least.inputs())
    inputs.push_back(made_up(x.dtype(), evaluate(x.shape(), {}), x.id()));
  return Finding{failure("the rewrite '{}' changes its result: it gives {}", firing.rule,
                         found->told(oracle_.name()))
                     .remedy(sformat("switches={}=off", firing.rule)),
                 Reproducer::of(least, inputs, plain_settings(settings_, settings_.device))};
}

}  // namespace graft
