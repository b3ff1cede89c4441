// `graft tune`: looks for faster kernels, and says what it has stored.
#include "inspect/tune.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/inputs.h"
#include "cli/print.h"

namespace graft {
namespace {

class Tune final : public Command {
 public:
  std::vector<Flag> flags() override {
    return given_.with({{"--budget", "TIME", "How long to look (default: 2min)", &budget_}});
  }

  void run(const Options& options) override {
    const std::optional<double> seconds = seconds_in(budget_);
    if (!seconds)
      throw bad_input("--budget cannot be '{}'", budget_).remedy("a time, such as 90s or 5min");
    const Tuned found = tune(given_.model, Settings(options), *seconds,
                             [&](const std::vector<Port>& ports) { return given_.inputs(ports); });
    const auto& [variants, providers] = found.tuning;
    print_table(
        {{"candidates",
          sformat("{}{}{}", found.tried,
                  found.wrong > 0
                      ? sformat(", of which {} failed or changed the outputs", found.wrong)
                      : "",
                  found.is_complete ? "" : "; a larger --budget would try more")},
         {"kept", found.tuning == Tuning()
                      ? "nothing: none was faster beyond doubt"
                      : sformat("other tiles for {} of kernel, other providers for {}",
                                counted(std::ssize(variants), "kind"),
                                counted(std::ssize(providers), "node"))},
         {"latency", sformat("{:.4g} ms before, {:.4g} ms now", found.before_ms, found.after_ms)}});
  }

 private:
  ModelFlags given_;
  std::string budget_ = "2min";
};

}  // namespace

std::unique_ptr<Command> tune_command() { return std::make_unique<Tune>(); }

}  // namespace graft
