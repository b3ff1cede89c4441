// The report, as people read it.
#include <algorithm>
#include <map>

#include "base/format.h"
#include "base/shell.h"
#include "inspect/conform/conform.h"

namespace graft::conform {
namespace {

using Result = Verdict::Result;
using Group = std::pair<std::string, std::vector<const Finding*>>;

constexpr size_t most_shown = 10;

/// The findings that `wanted` picks, by the first `parts` of their names, in order of appearance.
template <class Wanted>
std::vector<Group> grouped(const Report& report, int parts, Wanted wanted) {
  std::vector<Group> groups;
  for (const Finding& finding : report.findings) {
    if (!wanted(finding.verdict.result)) continue;
    const auto end = std::ranges::find_if(
        finding.name, [left = parts](char c) mutable { return c == '/' && --left == 0; });
    const std::string start(finding.name.begin(), end);
    if (groups.empty() || groups.back().first != start) groups.push_back({start, {}});
    groups.back().second.push_back(&finding);
  }
  return groups;
}

std::string indented(std::string_view lines) {
  std::string text = "  ";
  for (const char c : lines) text += c == '\n' ? "\n  " : std::string(1, c);
  return text + "\n";
}

/// One fault usually fails many cases of an op, so the first stands for them.
std::string list(const Report& report, Result result, std::string_view heading) {
  const std::vector<Group> groups = grouped(report, 2, [&](Result r) { return r == result; });
  std::string text;
  std::vector<std::string> rest;
  for (size_t shown = 0; const auto& [start, findings] : groups) {
    if (++shown > most_shown) {
      rest.push_back(start);
      continue;
    }
    const Finding& first = *findings.front();
    text += sformat("{} {}", heading, first.name);
    if (findings.size() > 1) text += sformat(", and {} more of {}", findings.size() - 1, start);
    text += "\n" + indented(first.verdict.detail);
    if (result == Result::failed) text += indented("rerun: " + report.rerun(first));
    text += "\n";
  }
  if (rest.empty()) return text;
  return text + sformat("{} too, as --json shows: {}\n\n", heading, join(rest));
}

std::string counts(const Report& report) {
  const std::vector<Group> groups = grouped(report, 1, [](Result) { return true; });
  size_t width = std::string_view("total").size();
  for (const Group& group : groups) width = std::max(width, group.first.size());
  auto line = [&](std::string_view name, const auto&... numbers) {
    return sformat("{:{}}  {:>6}  {:>6}  {:>11}\n", name, width, numbers...);
  };
  std::string text = line("", "PASSED", "FAILED", "UNSUPPORTED");
  for (const auto& [name, findings] : groups) {
    std::map<Result, size_t> count;
    for (const Finding* finding : findings) ++count[finding->verdict.result];
    text += line(name, count[Result::passed], count[Result::failed], count[Result::unsupported]);
  }
  return text + line("total", report.count(Result::passed), report.count(Result::failed),
                     report.count(Result::unsupported));
}

std::string saturation(const Report& report) {
  const auto cases = std::ranges::count_if(
      report.findings, [](const Finding& finding) { return finding.verdict.saturates; });
  if (cases == 0) return "";
  return sformat(
      "\nThis device saturates on overflow. In {} of the failed cases it gave the largest finite\n"
      "number where infinity is right. Models rely on infinity, as in attention masks: if the "
      "chip\n"
      "has a mode that follows IEEE 754, switch it on.\n",
      cases);
}

std::string advice(const std::vector<Gap>& gaps) {
  if (gaps.empty())
    return "\nThe device takes every op of a typical CNN and a typical transformer, in f32 and "
           "f16.\n";
  constexpr std::string_view line = "{:12}  {:8}  {:>6}  {:>11}  {}";
  std::string text = "\nImplement these next, to move the most work to the device:\n\n" +
                     sformat(line, "OP", "TYPES", "CNN", "TRANSFORMER", "OR ITS PARTS\n");
  auto percent = [](double share) { return share == 0 ? "-" : sformat("{:.1f}%", 100 * share); };
  for (const Gap& gap : gaps) {
    const std::string row = sformat(line, gap.op, join(gap.types, " "), percent(gap.cnn),
                                    percent(gap.transformer), join(gap.parts, " "));
    text += row.substr(0, row.find_last_not_of(' ') + 1) + "\n";
  }
  return text +
         "\nThe shares are of the time of ResNet-50 and of BERT-base on 128 tokens, if each op "
         "takes\n"
         "as long as its arithmetic or its memory traffic, at 20 operations for each byte.\n";
}

}  // namespace

size_t Report::count(Result result) const {
  return std::ranges::count(findings, result, [](const Finding& f) { return f.verdict.result; });
}

std::string Report::rerun(const Finding& finding) const {
  return sformat("{} --filter {}", command, shell_word(finding.name));
}

std::string Report::str() const {
  return sformat("{}: {}\n\n", device, description) + list(*this, Result::failed, "FAILED") +
         (is_filtered ? list(*this, Result::unsupported, "UNSUPPORTED") : "") + counts(*this) +
         saturation(*this) + (gaps ? advice(*gaps) : "");
}

}  // namespace graft::conform
