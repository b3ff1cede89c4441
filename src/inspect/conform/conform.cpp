#include "inspect/conform/conform.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/shell.h"
#include "device/catalog.h"
#include "device/deadline.h"
#include "inspect/conform/cases.h"
#include "inspect/conform/gaps.h"
#include "inspect/conform/worker.h"
#include "ops/custom.h"

namespace graft::conform {

/// What a child found out about the device.
struct Survey {
  std::string device, description, warning, command;
  std::vector<ProviderName> providers;
  std::vector<std::string> custom_ops;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Verdict, result, detail, saturates)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Gap, op, types, parts, cnn, transformer)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProviderName, index, name, kind)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Survey, device, description, warning, command, providers,
                                   custom_ops)

namespace {

using Result = Verdict::Result;

/// The largest kernel of the table compiles in a second or two.
constexpr double usual_timeout = 30;
/// The engine's own timeout comes first: it stops a compiler that hangs, and shows its log.
constexpr double grace_seconds = 2;
/// Every worker opens the device. A few threads are enough to show that they get in each other's
/// way.
constexpr int most_device_threads = 4;

/// Not as JSON text, which could not hold a message that is not UTF-8.
std::string encode(const nlohmann::json& value) {
  std::string bytes;
  nlohmann::json::to_cbor(value, bytes);
  return bytes;
}

nlohmann::json decode(const std::string& bytes) { return nlohmann::json::from_cbor(bytes); }

std::string with_output(const Worker& worker, const std::string& problem) {
  const std::string printed = worker.printed();
  return printed.empty() ? problem : sformat("{}\nit printed:\n{}", problem, printed);
}

/// Asks one question of the device, in a process of its own.
template <class Question>
auto ask_apart(const Settings& settings, Question question) {
  Worker worker(
      [&](size_t) {
        announce("opening the device");
        return encode(question(*open_device(settings.device, settings)));
      },
      *settings.timeout + grace_seconds);
  try {
    return decode(worker.ask(0)).template get<std::invoke_result_t<Question, Device&>>();
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::bad_input) throw;
    throw failure("{}", with_output(worker, error.what())).at(settings.device);
  }
}

Survey survey(const Device& device, const Settings& settings) {
  check_plugin_options(settings);
  auto text = [](const char* chars) { return chars != nullptr ? chars : ""; };
  Survey found{device.name(), text(device.description().text), text(device.description().warning),
               "graft conform --device " + shell_word(settings.device)};
  for (const auto* options : {&option_table(), &device.driver()->plugin.options})
    for (const OptionSpec& spec : *options)
      if (spec.name != "device" && settings.value(spec) != spec.fallback)
        found.command += " --set " + shell_word(spec.name + "=" + settings.value(spec));
  for (const auto& provider : device.providers())
    found.providers.push_back({found.providers.size(), provider->name, provider->kind});
  load_custom_ops(settings);
  for (const auto& op : all_custom()) found.custom_ops.push_back(op->texts.name);
  return found;
}

Cases list_cases(const Survey& found, const std::string& filter) {
  Cases cases = memory_cases();
  auto add = [&](Cases more) { std::ranges::move(more, std::back_inserter(cases)); };
  add(stream_cases());
  add(collective_cases());
  for (const ProviderName& provider : found.providers) {
    add(op_cases(provider));
    add(kernel_cases(provider));
    add(custom_cases(provider, found.custom_ops));
  }
  const bool names_one = std::ranges::count(cases, filter, &Case::name) > 0;
  std::erase_if(cases, [&](const Case& each) {
    return names_one ? each.name != filter : each.name.find(filter) == std::string::npos;
  });
  return cases;
}

Verdict judge(Worker& worker, size_t job, const std::string& name, double timeout) {
  const Deadline deadline(timeout);
  Verdict verdict;
  try {
    verdict = decode(worker.ask(job));
  } catch (const Error& error) {
    verdict = {Result::failed, error.what()};
  }
  if (verdict.result != Result::failed) return verdict;
  // If many hang, the report is a long way off.
  if (deadline.has_passed()) warn(sformat("{} failed after {} s or more", name, timeout));
  verdict.detail = with_output(worker, verdict.detail);
  // It may have lost its device, or written over its own memory.
  worker.stop();
  return verdict;
}

std::vector<Finding> run_cases(const Cases& cases, const Settings& settings, int workers) {
  auto stem = [&](size_t i) { return cases[i].name.substr(0, cases[i].name.rfind('/')); };
  std::vector<size_t> leaders;
  for (size_t i = 0; i < cases.size(); ++i)
    if (i == 0 || stem(i) != stem(i - 1)) leaders.push_back(i);
  leaders.push_back(cases.size());

  std::optional<Bench> bench;  // Only ever filled in a child.
  auto serve = [&](size_t job) {
    announce("opening the device");
    if (!bench) bench.emplace(settings);
    announce("releasing the kernels of the case before");
    if (std::ranges::binary_search(leaders, job)) bench->kernels.clear();
    announce("running the case");
    return encode(cases[job].run(*bench));
  };

  std::vector<Finding> findings(cases.size());
  std::atomic<size_t> next = 0;
  Progress progress("testing the device", cases.size());
  parallel_for(workers, workers, [&](size_t) {
    Worker worker(serve, *settings.timeout + grace_seconds);
    for (size_t run = next++; run + 1 < leaders.size(); run = next++)
      for (size_t i = leaders[run]; i < leaders[run + 1]; ++i, progress.advance())
        findings[i] = {cases[i].name, judge(worker, i, cases[i].name, *settings.timeout)};
  });
  std::erase_if(findings, [](const Finding& each) { return each.verdict.result == Result::moot; });
  return findings;
}

}  // namespace

Report run(const Settings& settings, const std::string& filter) {
  Settings inside = settings;
  inside.timeout = settings.timeout.value_or(usual_timeout);
  inside.threads = std::min(settings.threads, most_device_threads);

  const Survey found = ask_apart(inside, [&](Device& device) { return survey(device, inside); });
  if (!found.warning.empty()) warn(found.warning);
  Report report{found.device, found.description, found.command,
                run_cases(list_cases(found, filter), inside, settings.threads), !filter.empty()};
  if (report.findings.empty()) {
    std::vector<std::string> starts = {"memory/", "streams/", "collectives/"};
    for (const ProviderName& provider : found.providers) starts.push_back(provider.name + "/");
    throw bad_input("no case for '{}' has '{}' in its name", found.device, filter)
        .remedy(
            sformat("an op such as 'matmul', a type such as '/f16/', or one of {}", join(starts)));
  }
  try {
    if (filter.empty()) report.gaps = ask_apart(inside, find_gaps);
  } catch (const Error& error) {
    warn(sformat("cannot tell what to implement next: {}", error.what()));
  }
  return report;
}

}  // namespace graft::conform
