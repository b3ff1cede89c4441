// The tuner, with made-up times: the clock of a busy machine could pick any winner.
#include "inspect/tune.h"

#include <filesystem>

#include "base/file.h"
#include "base/private_files.h"
#include "base/temporary_folder.h"
#include "export/onnx.h"
#include "ir/text.h"
#include "runtime/open.h"
#include "support.h"

namespace graft::test {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view one_product = R"(
  %x = input(name="x") : f32[16,16]
  %w = input(name="w") : f32[16,16]
  %y = matmul(%x, %w)
  output "y" = %y
)";

/// Runs the model, and gives the kind of provider that multiplied.
std::string multiplier(Runner& runner, const NamedTensors& inputs) {
  runner.run(inputs);
  const RunRecord run = runner.last_run().value_or(RunRecord());
  for (const Step& step : run.parts.at(0).binding->program->steps)
    for (const Node* node : step.region.nodes)
      if (node->is(Op::Kind::contraction)) return std::string(step.provider->kind_name());
  return "";
}

/// Untuned, the library multiplies. The others are tried in this order, and each wins in turn.
double made_up_time(Runner& runner, const NamedTensors& inputs) {
  const std::map<std::string, double> seconds = {{"library", 3}, {"generated", 2}, {"graph", 1}};
  return seconds.at(multiplier(runner, inputs));
}

class Tune : public testing::Test {
 protected:
  Tune() { write_file(path, to_onnx(from_text(one_product))); }

  Settings options(std::map<std::string, std::string> more = {}) const {
    more.insert({{"device", "simnpu"},
                 {"precision", "mixed_fp16"},
                 {"simnpu.delay", "0"},
                 {"cache_dir", folder.path.string()}});
    return settings(more);
  }
  Tuned tune_by(const Stopwatch& stopwatch) const {
    return tune(
        path, options(), 3600, [&](const std::vector<Port>&) { return inputs; }, stopwatch);
  }
  std::string in_a_later_run(const std::map<std::string, std::string>& more = {}) const {
    return multiplier(*open_runner(ModelFile::open(path), options(more)), inputs);
  }

  const TemporaryFolder folder;
  const std::string path = (folder.path / "model.onnx").string();
  const fs::path records = folder.path / "tuned";
  const Tensor ones = tensor_of(DType::f32, {16, 16}, std::vector<double>(256, 1));
  const NamedTensors inputs = {{"x", ones}, {"w", ones}};
};

TEST_F(Tune, StoresTheWinnerForLaterRuns) {
  ASSERT_EQ(in_a_later_run(), "library");
  const Tuned found = tune_by(made_up_time);
  EXPECT_TRUE(found.is_complete);
  EXPECT_NEAR(found.before_ms / found.after_ms, 3, 1e-9);
  EXPECT_EQ(in_a_later_run(), "graph");
  EXPECT_EQ(in_a_later_run({{"cache", "off"}}), "library");
  EXPECT_EQ(in_a_later_run({{"threads", "3"}}), "library");
}

TEST_F(Tune, IgnoresARecordOfAnotherFormat) {
  tune_by(made_up_time);
  const std::string record = fs::directory_iterator(records)->path().string();
  std::string text = read_private_file(record).value_or("");
  constexpr std::string_view format = R"("format":1)";
  write_private_file(record, text.replace(text.find(format), format.size(), R"("format":2)"));
  EXPECT_EQ(in_a_later_run(), "library");
}

TEST_F(Tune, KeepsWhatItHasWhenItIsInterrupted) {
  struct Interrupt : std::exception {};
  const auto until_a_winner = [&](Runner& runner, const NamedTensors& given) {
    if (fs::exists(records)) throw Interrupt();
    return made_up_time(runner, given);
  };
  EXPECT_THROW(tune_by(until_a_winner), Interrupt);
  EXPECT_EQ(in_a_later_run(), "generated");
}

TEST_F(Tune, DropsAWinnerThatNoLongerWins) {
  tune_by(made_up_time);
  tune_by([](Runner&, const NamedTensors&) { return 1.0; });
  EXPECT_EQ(in_a_later_run(), "library");
}

}  // namespace
}  // namespace graft::test
