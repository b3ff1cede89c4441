// `graft explain`: runs a model once, and says where each node ran, and why.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "cli/command.h"
#include "cli/forecast.h"
#include "cli/print.h"
#include "cli/steps.h"
#include "inspect/picture.h"

namespace graft {
namespace {

using Json = nlohmann::ordered_json;
using Words = std::vector<std::string>;

std::string text(const Json& word) { return word.get<std::string>(); }

void print_steps(const Json& report) {
  const Json& steps = report["steps"];
  Table rows = {{"STEP", "WHERE", "OPS", "RESULT", "NODES"}};
  auto copy = report["copies"].begin();
  for (size_t i = 0; i <= steps.size(); ++i) {
    for (; copy != report["copies"].end() && (*copy)["before_step"] == i; ++copy)
      rows.push_back({"", text((*copy)["direction"]), size_text((*copy)["bytes"]),
                      text((*copy)["tensor"]), "from " + text((*copy)["source"])});
    if (i == steps.size()) break;
    const Json& step = steps[i];
    rows.push_back({std::to_string(i), text(step["device"]) + "/" + text(step["provider"]),
                    ops_text(step), result_text(step), join(step["origins"].get<Words>())});
  }
  print_table(rows);
}

/// Each reason once, with all whom it concerns.
class Reasons {
 public:
  void add(const std::string& reason, const std::string& subject) {
    auto group = std::ranges::find(groups_, reason, &Group::first);
    if (group == groups_.end()) group = groups_.insert(group, {reason, {}});
    group->second.push_back(subject);
  }
  void show() const {
    for (const auto& [reason, subjects] : groups_)
      print(sformat("\n{}\n  {}\n", reason, join(subjects, "\n  ")));
  }

 private:
  using Group = std::pair<std::string, Words>;
  std::vector<Group> groups_;
};

void print_changes(const Json& changes) {
  if (changes.empty()) return;
  Table rows = {{"STEP", "FROM", "TO", "WHY"}};
  for (const Json& change : changes)
    rows.push_back(
        {change["step"].dump(), text(change["from"]), text(change["to"]), text(change["reason"])});
  print("\nCasts and conversions:\n");
  print_table(rows);
}

void print_report(const Json& report) {
  print_steps(report);
  print_changes(report["changes"]);
  Reasons reasons;
  for (const Json& fallback : report["fallbacks"])
    reasons.add(
        sformat("Fell back to {} ({}):", text(fallback["device"]), text(fallback["reason"])),
        sformat("{} '{}'", text(fallback["op"]), text(fallback["node"])));
  for (size_t i = 0; i < report["steps"].size(); ++i)
    if (const Json& step = report["steps"][i];
        step["device"] == report["device"] && !text(step["reason"]).empty())
      reasons.add(sformat("Went to another provider ({}):", text(step["reason"])),
                  sformat("step {}: {}", i, ops_text(step)));
  for (const Json& setback : report["setbacks"])
    reasons.add(
        sformat("{} could not compile ({}):", text(setback["provider"]), text(setback["log"])),
        text(setback["node"]));
  reasons.show();

  double moved = 0;
  for (const Json& copy : report["copies"]) moved += copy["bytes"].get<double>();
  print(
      sformat("\nkernels: {}, fallbacks: {}, transfers: {} ({}), casts: {}, conversions: {}, peak "
              "memory: {}\n",
              report["steps"].size(), report["fallbacks"].size(), report["copies"].size(),
              size_text(moved), report["casts"].get<int64_t>(),
              report["conversions"].get<int64_t>(), size_text(report["peak_bytes"])));
}

class Explain final : public Command {
 public:
  std::vector<Flag> flags() override {
    std::vector<Flag> all =
        given_.with({{"--json", "", "Print JSON", &json_},
                     {"--html", "OUT.html", "Also draw the graph, coloured by device", &html_}});
    std::ranges::move(forecast_.flags(), std::back_inserter(all));
    return all;
  }

  void run(const Options& options) override {
    if (forecast_.is_wanted() && !html_.empty())
      throw bad_input("--html does not go with --strategy");
    if (forecast_.is_wanted()) return forecast_.show(given_, options, json_);
    if (given_.reads(html_))
      throw bad_input("--html {} would overwrite a file that this run reads", html_)
          .remedy("another name for the page");
    const Session session(given_.model, options);
    session.run(given_.inputs(session.inputs()));
    const std::string report = session.explain();
    if (!html_.empty()) write_file(html_, picture(given_.model, report));
    json_ ? print_json(Json::parse(report)) : print_report(Json::parse(report));
  }

 private:
  ModelFlags given_;
  Forecast forecast_;
  bool json_ = false;
  std::string html_;
};

}  // namespace

std::unique_ptr<Command> explain_command() { return std::make_unique<Explain>(); }

}  // namespace graft
