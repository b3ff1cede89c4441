#include "options.h"

#include <algorithm>
#include <charconv>

#include "failure.h"

namespace graft::simnpu {
namespace {

constexpr graft_option table[] = {
    {"seed", "0", nullptr, "Decides the delays of the streams, and the order of a kernel's tasks."},
    {"delay", "100", nullptr, "The longest pause before a copy or a kernel, in microseconds."},
    {"memory", "4G", nullptr, "The bytes that each device has, with K, M or G."},
    {"overflow", "ieee", "ieee saturate", "Whether fp16 overflows to infinity, or stops at 65504."},
    {"speeds", "on", "on off", "Without them, no work is too small to be sent to the device."},
    {"generated", "on", "on off", "The provider that compiles the engine's source."},
    {"library", "on", "on off", "The provider of hand-written kernels."},
    {"graph", "on", "on off", "The provider that takes whole subgraphs."},
    {"collectives", "on", "on off", "Its own, between the processes of one machine."},
    {"fault", "none",
     "none allocation pinning stream copy launch compilation compilation_hang kernel_hang loss "
     "lost_term wrong_result",
     "What goes wrong."},
    {"fault_op", "matmul", nullptr, "The op whose kernels give a wrong first element."},
    {"fault_after", "0", nullptr, "How many such calls succeed before the fault."},
    {"fault_times", "always", nullptr, "How many then fail: a number, or always."},
};

std::string_view text(const graft_settings& settings, std::string_view name) {
  const auto* row = std::ranges::find_if(table, [&](const auto& row) { return row.name == name; });
  return settings.options[row - table];
}

uint64_t number(const graft_settings& settings, const std::string& name) {
  const std::string_view given = text(settings, name);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(given.begin(), given.end(), value);
  const std::string_view units = name == "memory" ? "KMG" : "";
  std::string_view unit(end, given.end());
  if (unit.size() == 3 && unit.ends_with("iB")) unit.remove_suffix(2);
  const size_t shift = unit.empty() ? 0 : 10 * (units.find(unit) + 1);
  if (error != std::errc() || unit.size() > 1 || (shift == 0 && !unit.empty()) ||
      value > UINT64_MAX >> shift)
    throw Failure{GRAFT_REFUSED, "simnpu." + name + " must be a whole number" +
                                     (units.empty() ? "" : " of bytes, K, M or G") + ", not '" +
                                     std::string(given) + "'"};
  return value << shift;
}

}  // namespace

std::span<const graft_option> option_table() { return table; }

Faults::Faults(const graft_settings& settings)
    : fault_(text(settings, "fault")),
      op_(text(settings, "fault_op")),
      after_(number(settings, "fault_after")),
      times_(text(settings, "fault_times") == "always" ? UINT64_MAX
                                                       : number(settings, "fault_times")) {}

bool Faults::strike(std::string_view fault) {
  if (fault != fault_) return false;
  const uint64_t call = calls_++;
  return call >= after_ && call - after_ < times_;
}

bool Faults::spoils(const graft_node& node) {
  return node.op == op_ && node.results[0]->dtype >= GRAFT_F16 && strike("wrong_result");
}

void spoil(std::byte* element, graft_dtype dtype) {
  std::fill_n(element, dtype == GRAFT_F32 ? 4 : 2, std::byte{0x42});
}

Options::Options(const graft_settings& settings)
    : seed(number(settings, "seed")),
      delay(std::min<uint64_t>(number(settings, "delay"), 1'000'000'000)),
      memory(number(settings, "memory")),
      saturates(text(settings, "overflow") == "saturate"),
      has_speeds(text(settings, "speeds") == "on"),
      generated(text(settings, "generated") == "on"),
      library(text(settings, "library") == "on"),
      graph(text(settings, "graph") == "on"),
      collectives(text(settings, "collectives") == "on") {}

}  // namespace graft::simnpu
