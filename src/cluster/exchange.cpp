#include "cluster/exchange.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/format.h"

namespace graft {
namespace {

using Kind = Exchange::Kind;
using Reduction = Exchange::Reduction;

template <class T>
void combine_as(Reduction reduction, T* to, const T* a, const T* b, size_t count) {
  const auto is_nan = [](T x) {
    if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
    return false;
  };
  const auto each = [&](auto function) { std::transform(a, a + count, b, to, function); };
  if (reduction == Reduction::sum) each([](T x, T y) { return x + y; });
  if (reduction == Reduction::max) each([&](T x, T y) { return x > y || is_nan(x) ? x : y; });
  if (reduction == Reduction::min) each([&](T x, T y) { return x < y || is_nan(x) ? x : y; });
  // Two integers of 64 bits may overflow even 128, unless those have no sign.
  using Factor = std::conditional_t<std::is_same_v<T, Wide>, __uint128_t, T>;
  if (reduction == Reduction::product)
    each([](T x, T y) { return static_cast<T>(static_cast<Factor>(x) * static_cast<Factor>(y)); });
}

template <class Number>
void combine_widened(Reduction reduction, DType dtype, void* to, const void* a, const void* b,
                     size_t count) {
  std::array<Number, 256> x{}, y{};
  for (size_t done = 0; done < count; done += x.size()) {
    const size_t length = std::min(x.size(), count - done), at = done * element_bytes(dtype);
    read_elements(dtype, static_cast<const char*>(a) + at, std::span(x).first(length));
    read_elements(dtype, static_cast<const char*>(b) + at, std::span(y).first(length));
    combine_as(reduction, x.data(), x.data(), y.data(), length);
    write_elements(dtype, static_cast<char*>(to) + at, std::span<const Number>(x).first(length));
  }
}

}  // namespace

const std::vector<std::string>& collective_names() {
  static const std::vector<std::string> names = {"broadcast",  "all_reduce",     "reduce",
                                                 "all_gather", "reduce_scatter", "all_to_all",
                                                 "send",       "receive",        "barrier"};
  return names;
}

const std::vector<std::string>& reduction_names() {
  static const std::vector<std::string> names = {"sum", "max", "min", "product"};
  return names;
}

bool Exchange::reduces() const {
  return kind == Kind::all_reduce || kind == Kind::reduce || kind == Kind::reduce_scatter;
}

std::string Exchange::title() const {
  std::string text = collective_names()[static_cast<size_t>(kind)];
  if (kind == Kind::barrier) return text;
  if (kind == Kind::send || kind == Kind::receive)
    return sformat("send of {} {} from rank {}", count, dtype,
                   ranks[kind == Kind::send ? self : root]);
  if (reduces()) text += sformat(" ({})", reduction_names()[static_cast<size_t>(reduction)]);
  text += sformat(" of {} {}", count, dtype);
  if (kind == Kind::broadcast || kind == Kind::reduce)
    text += sformat(" {} rank {}", kind == Kind::reduce ? "to" : "from", ranks[root]);
  return text;
}

int64_t Exchange::bytes_sent() const {
  const int64_t size = std::ssize(ranks), to_each_other = bytes() * (size - 1);
  if (kind == Kind::send) return bytes();
  if (kind == Kind::receive) return 0;
  if (kind == Kind::all_reduce) return 2 * to_each_other / size;
  if (kind == Kind::reduce) return self == root ? to_each_other / size : bytes();
  return kind == Kind::broadcast ? to_each_other / size : to_each_other;
}

void combine(Reduction reduction, DType dtype, void* to, const void* a, const void* b,
             size_t count) {
  if (dtype == DType::f32)
    return combine_as(reduction, static_cast<float*>(to), static_cast<const float*>(a),
                      static_cast<const float*>(b), count);
  (is_float(dtype) ? combine_widened<double> : combine_widened<Wide>)(reduction, dtype, to, a, b,
                                                                      count);
}

std::string name_ranks(const Ints& ranks) {
  constexpr size_t most = 8;
  return sformat("rank{} {}{}", ranks.size() > 1 ? "s" : "",
                 join(std::span(ranks).first(std::min(most, ranks.size()))),
                 ranks.size() > most ? sformat(" and {} more", ranks.size() - most) : "");
}

}  // namespace graft
