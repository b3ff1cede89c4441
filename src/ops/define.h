// Turns an op's struct into an `Op`. The fields are its attributes, and the members its hooks:
//
//     Type  infer(Symbols&, const Type& x, ...) const;     // or Types, or a span of operands
//     Value decompose(Value x, ...) const;                  // a composite
//     Value gradient(Value x, ..., Value y, Value dy) const;            // or Values
//     void  evaluate(const Tensor& x, ..., const Tensor& result) const;  // a primitive
//     std::vector<Source> locate(const Node&, const Index&) const;      // movement
//     Index relocate(const Node&, const Index&) const;                   // one-to-one movement
#pragma once

#include <array>
#include <type_traits>

#include "base/error.h"
#include "ir/graph.h"

namespace graft {
namespace detail {

/// Calls `hook` with `items` spread over as many parameters as it has left.
template <class Hook, class Item, size_t... I>
decltype(auto) spread(Hook hook, std::span<const Item> items, std::index_sequence<I...> = {}) {
  if constexpr (sizeof...(I) == 0 && std::is_invocable_v<Hook, std::span<const Item>>) {
    return hook(items);
  } else if constexpr (std::is_invocable_v<Hook, decltype(items[I])...>) {
    if (items.size() != sizeof...(I))
      throw bad_input("it takes {} operands, not {}", sizeof...(I), items.size());
    return hook(items[I]...);
  } else {
    static_assert(sizeof...(I) < 12, "the hook's parameters fit no number of operands");
    return spread(hook, items, std::make_index_sequence<sizeof...(I) + 1>());
  }
}

template <class T>
std::vector<T> listed(T one) {
  return {std::move(one)};
}
template <class T>
std::vector<T> listed(std::vector<T> many) {
  return many;
}

/// Records the type of the field that it initialises.
struct AttrProbe {
  Attr* example;
  template <class T>
  requires requires(Attr any) { any.emplace<T>(); }
  operator T() const {  // NOLINT(google-explicit-constructor)
    return example->emplace<T>();
  }
};

}  // namespace detail

/// `attributes` names the fields of `T`, in order.
template <class T, class... Names>
OpTraits define(std::string_view name, Op::Kind kind, Names... attributes) {
  static_assert(sizeof...(Names) == detail::field_count<T>(), "name every field");
  OpTraits op{name, kind, {{attributes, Attr()}...}};
  [&]<size_t... I>(std::index_sequence<I...>) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-braces"  // See `read_attrs`.
    [[maybe_unused]] const T probed{detail::AttrProbe{&op.attributes[I].second}...};
#pragma GCC diagnostic pop
  }
  (std::index_sequence_for<Names...>());

  op.infer = [](Symbols& symbols, const Attrs& attrs, std::span<const Type> operands) {
    const T self = read_attrs<T>(attrs);
    auto hook = [&](const auto&... x) -> decltype(self.infer(symbols, x...)) {
      return self.infer(symbols, x...);
    };
    return detail::listed(detail::spread(hook, operands));
  };
  if constexpr (requires { &T::decompose; }) {
    op.decompose = [](const Attrs& attrs, std::span<const Value> operands) {
      const T self = read_attrs<T>(attrs);
      auto hook = [&](auto... x) -> decltype(self.decompose(x...)) { return self.decompose(x...); };
      return detail::listed(detail::spread(hook, operands));
    };
  }
  if constexpr (requires { &T::gradient; }) {
    op.gradient = [](const Attrs& attrs, std::span<const Value> values) {
      const T self = read_attrs<T>(attrs);
      auto hook = [&](auto... x) -> decltype(self.gradient(x...)) { return self.gradient(x...); };
      return detail::listed(detail::spread(hook, values));
    };
  }
  if constexpr (requires { &T::evaluate; }) {
    op.evaluate = [](const Attrs& attrs, std::span<const Tensor> operands,
                     std::span<const Tensor> results) {
      const T self = read_attrs<T>(attrs);
      std::vector<Tensor> all(operands.begin(), operands.end());
      all.insert(all.end(), results.begin(), results.end());
      auto hook = [&](const auto&... x) -> decltype(self.evaluate(x...)) { self.evaluate(x...); };
      detail::spread(hook, std::span<const Tensor>(all));
    };
  }
  if constexpr (requires { &T::locate; })
    op.locate = [](const Node& node, const Index& at) { return node.as<T>().locate(node, at); };
  if constexpr (requires { &T::relocate; })
    op.relocate = [](const Node& node, const Index& at) { return node.as<T>().relocate(node, at); };
  return op;
}

template <class T, class... Names>
OpTraits define_tailored(std::string_view name, Op::Kind kind, Names... attributes) {
  OpTraits op = define<T>(name, kind, attributes...);
  op.is_tailored = true;
  return op;
}

template <class T, class... Names>
OpTraits define_mark(std::string_view name, Names... attributes) {
  OpTraits op = define_tailored<T>(name, Op::Kind::composite, attributes...);
  op.is_mark = true;
  return op;
}

}  // namespace graft
