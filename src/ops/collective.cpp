#include "ops/collective.h"

#include "ops/check.h"
#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace graft {
namespace {

using Kind = Exchange::Kind;

struct Collective {
  Ints ranks;
  int64_t self, root, reduction;
  Shape shape;  ///< Of what is received.

  Group group() const { return {ranks, self}; }

  Type in_parts(Symbols& symbols, Type x) const {
    check::rank_at_least(x, 1);
    const Size whole = std::exchange(x.shape[0], floor_div(x.dim(0), std::ssize(ranks)));
    if (!symbols.equal(x.dim(0) * std::ssize(ranks), whole))
      throw bad_input("a first axis of {} cannot be cut into {} equal parts", whole, ranks.size())
          .remedy("pad it to a multiple of the group's size");
    return x;
  }

  /// `total` is the gradient of the whole reduction.
  Value of_term(Value x, Value total) const {
    if (static_cast<Reduction>(reduction) == Reduction::sum) return total;
    const std::array ops = {&op::reduce_sum, &op::reduce_max, &op::reduce_min, &op::reduce_product};
    const Value terms = all_gather(unsqueeze(x, {0}), group());
    const Value y = reduce(*ops[reduction], terms, {0});
    const Value all = y->op->gradient(y->attrs, Values{terms, y, unsqueeze(total, {0})})[0];
    return squeeze(slice(broadcast(all, terms.shape()), 0, self, 1), {0});
  }
};

struct KeepsType : Collective {
  static Type infer(Symbols& /*symbols*/, const Type& x) { return x; }
};

struct BroadcastFrom : KeepsType {
  Value gradient(Value /*x*/, Value /*y*/, Value dy) const { return reduce_to(dy, group(), root); }
};

struct AllReduce : KeepsType {
  Value gradient(Value x, Value /*y*/, Value dy) const {
    return of_term(x, all_reduce(dy, group()));
  }
};

struct ReduceTo : KeepsType {
  Value gradient(Value x, Value /*y*/, Value dy) const {
    return of_term(x, broadcast_from(dy, group(), root));
  }
};

struct AllGather : Collective {
  Type infer(Symbols& /*symbols*/, Type x) const {
    check::rank_at_least(x, 1);
    x.shape[0] = x.dim(0) * std::ssize(ranks);
    return x;
  }
  Value gradient(Value x, Value /*y*/, Value dy) const {
    return reshape(reduce_scatter(dy, group()), x.shape());
  }
};

struct ReduceScatter : Collective {
  Type infer(Symbols& symbols, const Type& x) const { return in_parts(symbols, x); }
  Value gradient(Value x, Value /*y*/, Value dy) const {
    return of_term(x, reshape(all_gather(dy, group()), x.shape()));
  }
};

struct AllToAll : Collective {
  Type infer(Symbols& symbols, const Type& x) const { return in_parts(symbols, x), x; }
  Value gradient(Value /*x*/, Value /*y*/, Value dy) const { return all_to_all(dy, group()); }
};

struct Send : Collective {
  static Type infer(Symbols& /*symbols*/, const Type& x) { return {x.dtype, {0}}; }
  Value gradient(Value x, Value /*y*/, Value dy) const {
    return receive(dy, x.shape(), ranks[root], ranks[self]);
  }
};

struct Receive : Collective {
  Type infer(Symbols& /*symbols*/, const Type& token) const { return {token.dtype, shape}; }
  Value gradient(Value /*token*/, Value /*y*/, Value dy) const {
    return send(dy, ranks[self], ranks[root]);
  }
};

template <class T>
OpTraits define_collective(std::string_view name) {
  OpTraits op =
      define<T>(name, Op::Kind::collective, "ranks", "self", "root", "reduction", "shape");
  op.is_tailored = true;
  return op;
}

/// By `Kind`.
const std::array<Op, 9> ops = {
    define_collective<BroadcastFrom>("broadcast_from"),
    define_collective<AllReduce>("all_reduce"),
    define_collective<ReduceTo>("reduce_to"),
    define_collective<AllGather>("all_gather"),
    define_collective<ReduceScatter>("reduce_scatter"),
    define_collective<AllToAll>("all_to_all"),
    define_collective<Send>("send"),
    define_collective<Receive>("receive"),
    define_collective<KeepsType>("barrier"),
};

Value collective(Kind kind, Value x, const Group& group, int64_t root = 0, Reduction reduction = {},
                 Shape shape = {}) {
  if (group.size() == 1) return x;
  return apply_op(
      ops[static_cast<size_t>(kind)], {x},
      {group.ranks, group.self, root, static_cast<int64_t>(reduction), std::move(shape)});
}

Value between(Kind kind, Value x, int64_t own, int64_t other, Shape shape = {}) {
  GRAFT_ASSERT(own != other);
  const Group pair = own < other ? Group{{own, other}, 0} : Group{{other, own}, 1};
  return collective(kind, x, pair, 1 - pair.self, {}, std::move(shape));
}

}  // namespace

Value broadcast_from(Value x, const Group& group, int64_t root) {
  return collective(Kind::broadcast, x, group, root);
}

Value all_reduce(Value x, const Group& group, Reduction reduction) {
  return collective(Kind::all_reduce, x, group, 0, reduction);
}

Value reduce_to(Value x, const Group& group, int64_t root, Reduction reduction) {
  // Plain zeros would lead no gradient to this rank's part in the backward pass.
  const Value is_root = scalar(x.graph(), DType::boolean, group.self == root ? 1 : 0);
  return select(is_root, collective(Kind::reduce, x, group, root, reduction), 0);
}

Value all_gather(Value x, const Group& group) {
  return collective(Kind::all_gather, x.rank() == 0 ? reshape(x, {1}) : x, group);
}

Value reduce_scatter(Value x, const Group& group, Reduction reduction) {
  return collective(Kind::reduce_scatter, x, group, 0, reduction);
}

Value all_to_all(Value x, const Group& group) { return collective(Kind::all_to_all, x, group); }

Value token(Graph& graph, DType dtype) { return graph.constant(Tensor(dtype, {0})); }

Value send(Value x, int64_t from, int64_t to) { return between(Kind::send, x, from, to); }

Value receive(Value token, Shape shape, int64_t from, int64_t to) {
  return between(Kind::receive, token, to, from, std::move(shape));
}

Value barrier(Value token, const Group& group) { return collective(Kind::barrier, token, group); }

Exchange exchange_of(const Node& node, std::span<const int64_t> symbols) {
  const auto [ranks, self, root, reduction, shape] = node.as<Collective>();
  const auto kind = static_cast<Kind>(node.op - ops.data());
  const Type& type = kind == Kind::receive ? node.type() : node.operands[0].type();
  const bool has_parts = kind == Kind::reduce_scatter || kind == Kind::all_to_all;
  return {kind,
          ranks,
          self,
          root,
          static_cast<Reduction>(reduction),
          type.dtype,
          type.count().evaluate(symbols) / (has_parts ? std::ssize(ranks) : 1)};
}

}  // namespace graft
