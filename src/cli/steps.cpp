#include "cli/steps.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/format.h"
#include "cli/print.h"

namespace graft {
namespace {

using Json = nlohmann::ordered_json;
using Words = std::vector<std::string>;

/// At most `most` of them, and how many more there are.
std::string first_of(Words words, size_t most) {
  if (words.size() <= most) return join(words);
  const size_t more = words.size() - most;
  words.resize(most);
  return sformat("{} +{}", join(words), more);
}

Words figures(const Json& row, double total_ms) {
  const auto rate = [](double value) { return value > 0 ? sformat("{:.1f}", value) : "-"; };
  const double ms = row["ms"];
  return {sformat("{:.3f}", ms),
          sformat("{:.1f}%", total_ms > 0 ? 100 * ms / total_ms : 0),
          row["calls"].dump(),
          rate(row["gflops"]),
          rate(row["gb_per_s"]),
          row["share"].is_null() ? "-"
                                 : sformat("{:.0f}% {}", 100 * row["share"].get<double>(),
                                           row["bound"].get<std::string>())};
}

}  // namespace

std::string ops_text(const Json& step) {
  constexpr size_t most = 5;
  const Words ops = step["ops"];
  Words kinds;
  for (const std::string& op : ops)
    if (std::ranges::count(kinds, op) == 0) kinds.push_back(op);
  const bool is_cut = kinds.size() > most;
  kinds.resize(std::min(kinds.size(), most));
  for (std::string& kind : kinds)
    if (const auto count = std::ranges::count(ops, kind); count > 1) kind += sformat(" x{}", count);
  return join(kinds) + (is_cut ? ", ..." : "");
}

std::string result_text(const Json& step) { return first_of(step["outputs"], 1); }

void print_profile(const Json& profile) {
  const Json& total = profile["total"];
  std::multimap<double, const Json*, std::greater<>> kernels;
  for (const Json& kernel : profile["kernels"]) kernels.emplace(kernel["ms"], &kernel);

  Table rows = {
      {"MS", "TIME", "CALLS", "GFLOP/S", "GB/S", "OF LIMIT", "WHERE", "OPS", "RESULT", "NODES"}};
  for (const auto& [ms, kernel] : kernels) {
    std::string where = kernel->at("device");
    if (const Json& provider = kernel->at("provider"); provider.is_string())
      where += "/" + provider.get<std::string>();
    Words& row = rows.emplace_back(figures(*kernel, total["ms"]));
    row.insert(row.end(), {where, ops_text(*kernel), result_text(*kernel),
                           first_of(kernel->at("origins"), 3)});
  }
  rows.emplace_back(figures(total, total["ms"])).emplace_back("total");
  print_table(rows);

  print(sformat("\nbetween steps: {:.3f} ms\n", total["between_ms"].get<double>()));
  for (const Json& limits : profile["limits"]) {
    const std::string source = limits["source"];
    print(sformat("limits of {}: {}\n", limits["device"].get<std::string>(),
                  source == "unknown" ? source
                                      : sformat("{:.1f} GFLOP/s and {:.1f} GB/s, {}",
                                                limits["gflops"].get<double>(),
                                                limits["gb_per_s"].get<double>(), source)));
  }
}

}  // namespace graft
