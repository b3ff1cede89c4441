#include "device/collectives.h"

#include <cstring>

#include "cluster/job.h"
#include "device/device.h"
#include "ops/collective.h"

namespace graft {
namespace {

graft_collective in_abi(const Exchange& exchange) {
  return {.size = sizeof(graft_collective),
          .kind = static_cast<graft_collective_kind>(exchange.kind),
          .reduction = static_cast<graft_reduction>(exchange.reduction),
          .dtype = static_cast<graft_dtype>(exchange.dtype),
          .count = static_cast<uint64_t>(exchange.count),
          .root = exchange.root};
}

}  // namespace

Membership::Name Membership::new_name(const Driver& driver) {
  Name name{};
  driver.check(driver.call(driver.plugin.calls.name_group, static_cast<void*>(name.data())),
               "name a group");
  return name;
}

Membership::Membership(const Driver& driver, const Name& name, const Ints& ranks, int64_t self,
                       const std::string& rank_table)
    : driver_(driver) {
  const graft_membership told{sizeof told,  name.data(),
                              ranks.size(), ranks.data(),
                              self,         rank_table.empty() ? nullptr : rank_table.c_str()};
  driver.check(driver.call(driver.plugin.calls.join_group, &told, &handle_), "join a group");
}

Membership::~Membership() { driver_.release(driver_.plugin.calls.leave_group, handle_); }

void Membership::start(graft_stream* stream, const Exchange& exchange, graft_buffer from,
                       graft_buffer to) const {
  graft_collective work = in_abi(exchange);
  if (exchange.kind != Exchange::Kind::receive) work.from = from;
  if (exchange.kind != Exchange::Kind::send) work.to = to;
  driver_.check(driver_.call(driver_.plugin.calls.collective, handle_, stream, &work),
                "start a collective");
}

std::optional<Refusal> OwnCollectives::refusal(const Exchange& exchange) const {
  if (exchange.kind == Exchange::Kind::barrier) return Refusal{"a barrier is the host's"};
  graft_collective work = in_abi(exchange);
  work.count = work.root = 0;  // Ranks would not agree on an answer that depended on these.
  const auto ask = device.calls().takes_collective;
  if (ask == nullptr || device.driver()->call(ask, &work) == GRAFT_OK) return std::nullopt;
  return Refusal{last_plugin_message()};
}

Answer OwnCollectives::supports(const Region& region) const {
  const Node& node = *region.anchor;
  const std::optional<Refusal> no = refusal(exchange_of(node, node.graph->symbols().hints()));
  return no ? *no : StagedCollectives::supports(region);
}

Lane OwnCollectives::lane() const {
  return device.space() == Space::device ? Lane::collective : Lane::host;
}

const Membership& OwnCollectives::membership(const Exchange& exchange) {
  const std::lock_guard lock(mutex_);
  Job& job = Job::current();
  std::unique_ptr<Membership>& group = groups_[{exchange.ranks, job.announce(exchange, serial_)}];
  if (group) return *group;
  Membership::Name name{};
  if (exchange.self == 0) name = Membership::new_name(*device.driver());
  const Tensor told = cloned(Tensor(DType::u8, {std::ssize(name)}, name.data()));
  job.exchange({.kind = Exchange::Kind::broadcast,
                .ranks = exchange.ranks,
                .self = exchange.self,
                .count = told.count()},
               told, told);
  std::memcpy(name.data(), told.data(), name.size());
  group = std::make_unique<Membership>(*device.driver(), name, exchange.ranks, exchange.self,
                                       job.seat().rank_table);
  return *group;
}

}  // namespace graft
