// A plugin's own collectives. Each rank is a thread, with a device of its own.
#include <cstring>
#include <future>

#include "base/error.h"
#include "device/guarded.h"
#include "inspect/conform/backlog.h"
#include "inspect/conform/cases.h"
#include "inspect/conform/numbers.h"
#include "inspect/conform/worker.h"

namespace graft::conform {
namespace {

using Kind = Exchange::Kind;

/// No power of two, and few enough for their small whole numbers to multiply exactly in a half.
constexpr int32_t most_ranks = 3;
constexpr std::array<int64_t, 3> counts = {1, 67, 100'003};

Tensor given_by(int64_t rank, const Exchange& exchange) {
  const bool has_parts = exchange.kind == Kind::reduce_scatter || exchange.kind == Kind::all_to_all;
  const Ints shape = {exchange.count * (has_parts ? std::ssize(exchange.ranks) : 1)};
  return converted(integers_in(DType::i64, shape, 1, 6, rank + exchange.count), exchange.dtype);
}

std::string expected_by(const Exchange& exchange) {
  if (exchange.kind == Kind::send) return "";
  const size_t bytes = exchange.bytes();
  std::string all;
  for (int64_t rank = 0; rank < std::ssize(exchange.ranks); ++rank) {
    const Tensor given = given_by(rank, exchange);
    const Tensor part = carve(given, given.bytes() > bytes ? exchange.self * bytes : 0,
                              exchange.dtype, {exchange.count});
    if (exchange.reduces() && rank > 0) {
      combine(exchange.reduction, exchange.dtype, all.data(), all.data(), part.data(),
              exchange.count);
    } else if (rank == exchange.root ||
               (exchange.kind != Kind::broadcast && exchange.kind != Kind::receive)) {
      all += bytes_of(part);
    }
  }
  return all;
}

/// Gives what was wrong, if anything. It goes on to the end even so, since the others wait for it.
std::string take_part(Device& device, const Membership::Name& name, Exchange exchange) {
  const Membership group(*device.driver(), name, exchange.ranks, exchange.self, "");
  const Stream stream(*device.driver());
  const std::optional<Backlog> backlog(
      device.driver()->has_streams() ? std::optional<Backlog>(device) : std::nullopt);
  std::string fault;
  for (const int64_t count : counts) {
    exchange.count = count;
    const Tensor given = given_by(exchange.self, exchange);
    const std::string expected = expected_by(exchange);
    const Guarded from(device, device.staging(), "`from`", given.bytes());
    const Guarded to(device, device.staging(), "`to`", expected.size());
    std::memcpy(from.before().data(), given.data(), given.bytes());
    if (backlog && count == 1) backlog->queue_on(stream);
    for (const Guarded* each : {&from, &to}) each->send(stream.handle());
    group.start(stream.handle(), exchange, from.address(), to.address());
    stream.record().wait();
    try {
      for (const Guarded* each : {&from, &to}) {
        each->fetch();
        each->check_guards();
      }
      from.check_contents();
      if ((exchange.kind != Kind::reduce || exchange.self == exchange.root) &&
          std::memcmp(to.after().data(), expected.data(), expected.size()) != 0)
        throw failure("`to` has the wrong elements");
    } catch (const Error& error) {
      fault = error.at(sformat("{}, on rank {}", exchange.title(), exchange.self)).what();
    }
  }
  return fault;
}

Verdict check(Bench& bench, Exchange exchange) {
  const OwnCollectives* own = bench.device->own_collectives();
  if (own == nullptr)
    return unsupported("it has no collectives of its own, so they go through the host");
  if (const std::optional<Refusal> refusal = own->refusal(exchange))
    return unsupported(refusal->reason);
  int32_t size = 0;
  bench.device->calls().count(&size);
  size = std::min(size, exchange.kind == Kind::send ? 2 : most_ranks);
  if (size < 2) return unsupported("it takes two devices");

  const std::string plugin = split_device(bench.settings.device).first;
  const Membership::Name name = Membership::new_name(*bench.device->driver());
  for (int64_t rank = 0; rank < size; ++rank) exchange.ranks.push_back(rank);
  announce("waiting for a collective");
  std::vector<std::future<std::string>> faults;
  for (const int64_t rank : exchange.ranks) {
    Exchange part = exchange;
    part.self = rank;
    if (exchange.kind == Kind::send && rank == 1) {
      part.kind = Kind::receive;
      part.root = 0;
    }
    faults.push_back(std::async(std::launch::async, [&, part] {
      return take_part(*open_device(sformat("{}:{}", plugin, part.self), bench.settings), name,
                       part);
    }));
  }
  for (std::future<std::string>& each : faults)
    if (const std::string fault = each.get(); !fault.empty()) throw failure("{}", fault);
  return {};
}

}  // namespace

Cases collective_cases() {
  Cases cases;
  for (size_t kind = 0; kind <= static_cast<size_t>(Kind::send); ++kind) {
    Exchange exchange{static_cast<Kind>(kind)};
    const bool has_root = exchange.kind == Kind::broadcast || exchange.kind == Kind::reduce ||
                          exchange.kind == Kind::send;
    exchange.root = has_root ? 1 : 0;
    for (size_t i = 0; i < (exchange.reduces() ? reduction_names().size() : 1); ++i)
      for (const DType dtype : {DType::f32, DType::f16, DType::bf16, DType::i64}) {
        exchange.reduction = static_cast<Exchange::Reduction>(i);
        exchange.dtype = dtype;
        cases.push_back({sformat("collectives/{}{}/{}", collective_names()[kind],
                                 exchange.reduces() ? "." + reduction_names()[i] : "", dtype),
                         [=](Bench& bench) { return check(bench, exchange); }});
      }
  }
  return cases;
}

}  // namespace graft::conform
