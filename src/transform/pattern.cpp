#include "transform/pattern.h"

namespace graft::pattern {

Pattern Pattern::hole(int id) {
  Pattern pattern(0);
  pattern.id = id;
  return pattern;
}

Pattern Pattern::operator()(Pattern inner) const {
  inner.id = id;
  return inner;
}

Pattern once(Pattern pattern) {
  pattern.private_use = true;
  return pattern;
}

bool Match::matches(const Pattern& pattern, Value value) {
  root_ = value;
  holes_ = {};
  return (pattern.op == nullptr || value->is(*pattern.op)) && solve({{&pattern, value}});
}

bool Match::solve(Goals goals) {
  if (goals.empty()) return true;
  const auto [pattern, value] = goals.back();
  goals.pop_back();
  if (pattern->private_use && pass_->uses(value) > 1) return false;
  if (pattern->id >= 0) {
    Value& hole = holes_.at(pattern->id);
    if (hole && hole != value) return false;
    hole = value;
  }
  if (pattern->op == nullptr)
    return (pattern->id >= 0 || known_scalar(value) == pattern->number) && solve(std::move(goals));
  if (!value->is(*pattern->op) || value->operands.size() != pattern->operands.size()) return false;

  for (size_t i = 0; i < pattern->operands.size(); ++i)
    goals.emplace_back(&pattern->operands[i], value->operands[i]);
  const auto before = holes_;
  if (solve(goals)) return true;
  if (!value->is(op::add) && !value->is(op::mul)) return false;
  holes_ = before;
  std::swap(goals.end()[-1].second, goals.end()[-2].second);
  return solve(std::move(goals));
}

}  // namespace graft::pattern
