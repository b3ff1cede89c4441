// Wherever a fault strikes, the engine gives a clear error or a right answer, and leaks nothing.
#include "simnpu.h"

namespace graft::test {
namespace {

struct Aftermath {
  std::vector<std::string> errors;
  size_t setbacks = 0, fallbacks = 0;  ///< That are due to the fault.
  bool recovered = false;              ///< Whether the last run was right.

  bool is_unscathed() const { return errors.empty() && setbacks == 0; }
};

Aftermath suffer(const std::string& kind, Texts options) {
  static const Example example(5, 1);
  options.insert({{"host_ops", on_host}, {"fallback", "allow"}, {"simnpu.delay", "20"}});
  const Settings chosen = simnpu(kind, options);
  const std::shared_ptr<Device> device = open_device("simnpu", chosen);
  Aftermath aftermath;
  auto attempt = [&](const auto& work) {
    try {
      work();
    } catch (const Error& error) {
      aftermath.errors.emplace_back(error.what());
    }
  };
  attempt([&] {
    Compiled compiled(branching_graph(), chosen);
    aftermath.setbacks = compiled.program->setbacks.size();
    aftermath.fallbacks =
        std::ranges::count(compiled.program->fallbacks, Exile::refused, &Fallback::exile);
    for (int turn = 0; turn < 3; ++turn)
      attempt([&] {
        aftermath.recovered = false;
        EXPECT_TRUE(example.holds_on(compiled));
        aftermath.recovered = true;
      });
  });
  device->memory(Space::device).make_room();
  EXPECT_EQ(bytes_in_use(*device), 0);
  return aftermath;
}

testing::AssertionResult all_say(const Aftermath& aftermath, const std::string& words) {
  for (const std::string& error : aftermath.errors)
    if (error.find(words) == std::string::npos || error.find("simnpu") == std::string::npos)
      return testing::AssertionFailure() << error;
  return testing::AssertionSuccess();
}

class Faults : public testing::TestWithParam<std::string> {
 protected:
  using Check = std::function<void(const Aftermath& once, const Aftermath& always)>;

  /// Has the fault strike at each call in turn: just there, and from there on.
  static void sweep(const std::string& fault, const Check& check) {
    // Each value of an option compiles generated kernels anew.
    const int most = GetParam() == "generated" ? 1 : 1000;
    for (int after = 0; after < most; ++after) {
      SCOPED_TRACE(sformat("{} after {}", fault, after));
      Texts options = {{"simnpu.fault", fault}, {"simnpu.fault_after", std::to_string(after)}};
      const Aftermath always = suffer(GetParam(), options);
      if (after > 0 && always.is_unscathed()) return;
      options["simnpu.fault_times"] = "1";
      const Aftermath once = suffer(GetParam(), options);
      EXPECT_FALSE(always.is_unscathed());
      EXPECT_TRUE(all_say(always, "an injected fault"));
      EXPECT_TRUE(all_say(once, "an injected fault"));
      check(once, always);
    }
  }
};

TEST_P(Faults, AnAllocationIsTriedAgain) {
  for (const char* fault : {"allocation", "pinning"})
    sweep(fault, [](const Aftermath& once, const Aftermath& always) {
      EXPECT_TRUE(once.is_unscathed());
      EXPECT_TRUE(!always.errors.empty() || always.fallbacks > 0);
    });
}

TEST_P(Faults, ARejectedCallFailsOnlyItsRun) {
  for (const char* fault : {"stream", "copy", "launch"})
    sweep(fault, [](const Aftermath& once, const Aftermath& always) {
      EXPECT_EQ(once.errors.size(), 1);
      EXPECT_FALSE(always.recovered);
    });
}

TEST_P(Faults, AFailedCompilationIsAReportedFallback) {
  sweep("compilation", [](const Aftermath& once, const Aftermath& always) {
    for (const Aftermath& aftermath : {once, always})
      EXPECT_TRUE(aftermath.errors.empty() && aftermath.setbacks > 0 && aftermath.fallbacks > 0);
  });
}

TEST_P(Faults, ALostDeviceStaysLost) {
  sweep("loss",
        [](const Aftermath& once, const Aftermath& /*always*/) { EXPECT_FALSE(once.recovered); });
}

INSTANTIATE_TEST_SUITE_P(Kind, Faults, testing::Values("generated", "library", "graph"));

// The host's kernels must not run into the short timeout, so no compiler is involved.
TEST(Hangs, AKernelIsCancelledAtTheTimeout) {
  for (const char* kind : {"library", "graph"}) {
    const Aftermath aftermath =
        suffer(kind, {{"host_ops", ""}, {"timeout", "0.5"}, {"simnpu.fault", "kernel_hang"}});
    EXPECT_EQ(aftermath.errors.size(), 3);
    EXPECT_TRUE(all_say(aftermath, "timeout of 0.5 s"));
  }
}

TEST(Hangs, ACompilationMovesOnAtTheTimeout) {
  const Aftermath aftermath = suffer("library", {{"simnpu.graph", "on"},
                                                 {"host_ops", ""},
                                                 {"timeout", "0.5"},
                                                 {"simnpu.fault", "compilation_hang"},
                                                 {"simnpu.fault_times", "1"}});
  EXPECT_TRUE(aftermath.recovered);
  EXPECT_EQ(aftermath.setbacks, 1);
  EXPECT_EQ(aftermath.fallbacks, 0);
}

}  // namespace
}  // namespace graft::test
