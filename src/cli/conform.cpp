// `graft conform`: tests a device against `ref`.
#include "inspect/conform/conform.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/command.h"
#include "cli/print.h"

namespace graft {
namespace {

using Json = nlohmann::ordered_json;
using Result = conform::Verdict::Result;

Json as_json(const conform::Report& report) {
  constexpr std::array results = {"passed", "failed", "unsupported"};
  Json json = {{"device", report.device}};
  for (size_t i = 0; i < results.size(); ++i) json[results[i]] = report.count(Result(i));
  for (const conform::Finding& finding : report.findings) {
    const auto& [result, detail, saturates] = finding.verdict;
    Json entry = {{"name", finding.name}, {"result", results[static_cast<size_t>(result)]}};
    if (result != Result::passed) entry["detail"] = detail;
    if (result == Result::failed)
      entry.update({{"saturates", saturates}, {"rerun", report.rerun(finding)}});
    json["cases"].push_back(std::move(entry));
  }
  if (!report.gaps) return json;
  json["next"] = Json::array();
  for (const conform::Gap& gap : *report.gaps)
    json["next"].push_back({{"op", gap.op},
                            {"types", gap.types},
                            {"cnn", gap.cnn},
                            {"transformer", gap.transformer},
                            {"parts", gap.parts}});
  return json;
}

class Conform final : public Command {
 public:
  std::vector<Flag> flags() override {
    return {{"--json", "", "Print JSON", &json_},
            {"--filter", "TEXT", "Run only the cases with this in their names", &filter_}};
  }

  void run(const Options& options) override {
    const conform::Report report = conform::run(Settings(options), filter_);
    json_ ? print_json(as_json(report)) : print(report.str());
    if (const size_t failed = report.count(Result::failed); failed > 0)
      throw failure("'{}' failed {} of {} cases", report.device, failed, report.findings.size());
  }

 private:
  bool json_ = false;
  std::string filter_;
};

}  // namespace

std::unique_ptr<Command> conform_command() { return std::make_unique<Conform>(); }

}  // namespace graft
