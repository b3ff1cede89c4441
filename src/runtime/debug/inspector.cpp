#include "runtime/debug/inspector.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "cluster/job.h"
#include "ir/text.h"
#include "runtime/debug/blame.h"
#include "runtime/debug/bounds.h"
#include "runtime/debug/collective.h"
#include "runtime/debug/survey.h"

namespace graft {
namespace {

bool has_nan(const Tensor& tensor) { return is_float(tensor.dtype()) && Survey(tensor).nans > 0; }

Error on_this_rank(const Error& error) {
  const Job* job = Job::joined();
  return job != nullptr && job->size() > 1 ? error.at(sformat("rank {}", job->rank())) : error;
}

}  // namespace

Inspector::Inspector(const Settings& settings) : settings_(settings) {
  const Debugging& wish = settings.debugging;
  if (wish.diff.empty() && !wish.checks_overflow) return;
  const bool has_cpu = installed_plugins(settings).contains("cpu");
  oracle_ = std::make_unique<Oracle>(settings, !wish.diff.empty() ? wish.diff
                                               : has_cpu          ? "cpu"
                                                                  : "ref");
  if (!wish.diff.empty()) review_ = std::make_unique<Review>(settings, *oracle_);
}

FiringHook Inspector::reviewer() {
  if (!review_) return {};
  return [this](const Firing& firing) {
    if (std::optional<Finding> finding = review_->check(firing)) report(std::move(*finding));
  };
}

std::optional<Reproducer> Inspector::reproducer() const {
  const std::lock_guard lock(mutex_);
  return reproducer_;
}

void Inspector::report(Finding finding) {
  const std::lock_guard lock(mutex_);
  reproducer_ = std::move(finding.reproducer);
  throw Error(finding.error);
}

std::string claim_debug_name(const std::string& model, const Settings& settings) {
  static ForkSafeMutex mutex;
  static std::set<std::string> taken;
  const std::string stem = file_name_for(std::filesystem::path(model).stem().string());
  const std::lock_guard lock(mutex);
  std::string name = stem;
  for (int count = 2; !taken.insert(name).second; ++count) name = sformat("{}-{}", stem, count);
  std::error_code error;
  if (settings.debugging.dump != "off")
    for (const auto& step :
         std::filesystem::directory_iterator(debug_folder(settings) + "/dumps/" + name, error))
      Dump::remove(step.path());
  return name;
}

Inspection::Inspection(Inspector& inspector, const std::string& debug_name, int64_t step,
                       bool has_loss_scale)
    : inspector_(inspector),
      settings_(inspector.settings_),
      wish_(settings_.debugging),
      has_loss_scale_(has_loss_scale) {
  const auto has_step = [&](const auto& range) {
    return range.first <= step && step <= range.second;
  };
  if (wish_.dump != "off" &&
      (wish_.dump_steps.empty() || std::ranges::any_of(wish_.dump_steps, has_step)))
    dump_ = std::make_unique<Dump>(
        sformat("{}/dumps/{}/step{}", debug_folder(settings_), debug_name, step),
        wish_.dump == "tensors");
}

void Inspection::begin_stage(const Graph* source, const Tensors& inputs) {
  source_ = source;
  inputs_ = inputs;
  checksums_.clear();
}

bool Inspection::is_dumped(const Step& step) const {
  const Wishes wishes(settings_);
  return dump_ &&
         (wish_.dump_ops.empty() || std::ranges::any_of(step.region.nodes, [&](const Node* node) {
            return wishes.watched(*node) != nullptr;
          }));
}

Tensor Inspection::read(const Scene& scene, size_t position, bool is_written) {
  const int slot = scene.step.slots[position];
  if (slot == Step::none) return {};
  Tensor bytes = scene.bytes(position);
  const Slot& held = scene.binding.program->slots[slot];
  if (wish_.diff.empty() || held.kind == Slot::Kind::weight) return bytes;
  const uint64_t checksum = hash_bytes(bytes_of(bytes));
  if (is_written) checksums_[slot] = checksum;
  // A status, which is no value, is written where it lies.
  if (const auto known = checksums_.find(slot);
      known != checksums_.end() && known->second != checksum && held.value)
    throw failure(
        "its result has changed by the time that {} reads it: something in between wrote "
        "out of bounds",
        scene.step.title())
        .remedy("debug=bounds")
        .at(held.value->label());
  return bytes;
}

void Inspection::follow_copy(Scene& scene) {
  if (wish_.diff.empty()) return scene.carry_out();
  const Tensor from = read(scene, 0, false);
  scene.carry_out();
  const Tensor to = read(scene, 1, true);
  if (bytes_of(from).starts_with(bytes_of(to))) return;
  const Value value = scene.binding.program->slots[scene.step.slots[0]].value;
  throw failure("{} changes its bytes", scene.step.title())
      .remedy("graft conform --filter memory/")
      .at(value ? value->label() : "the checks of indices");
}

void Inspection::witness(Scene& scene) try {
  const Step& step = scene.step;
  if (step.provider == nullptr) return follow_copy(scene);
  const bool is_checked = inspector_.oracle_ != nullptr, is_saved = is_dumped(step);
  const bool saves_inputs = is_saved && wish_.dump_side != "outputs";
  const bool saves_outputs = is_saved && wish_.dump_side != "inputs";
  const size_t count = step.region.inputs.size();

  Launched launched{scene};
  Tensors bytes;
  for (size_t i = 0;
       i < count && (is_checked || saves_inputs || wish_.level != Debugging::Level::off); ++i)
    launched.inputs.push_back(logical(scene, i, bytes.emplace_back(read(scene, i, false))));
  if (dump_) dump_->begin(step);
  if (saves_inputs) dump_->add("input", step.region.inputs, launched.inputs);
  try {
    launch(scene, launched, bytes);
    for (size_t i = count; i < step.slots.size() && (is_checked || saves_outputs); ++i)
      launched.outputs.push_back(logical(scene, i, read(scene, i, true)));
    if (saves_outputs) dump_->add("output", step.region.outputs, launched.outputs);
    if (!wish_.diff.empty()) audit(launched);
    if (wish_.checks_overflow) check_overflow(launched);
  } catch (const Error& error) {
    if (wish_.level != Debugging::Level::off) keep_remains(error, launched);
    throw;
  }
} catch (const Error& error) {
  throw on_this_rank(error);
}

void Inspection::launch(Scene& scene, Launched& launched, const Tensors& bytes) {
  const Driver& driver = *scene.step.provider->device.driver();
  if (wish_.level == Debugging::Level::bounds && !scene.step.is_collective())
    rehearse(scene, bytes);
  driver.peek_saturation();
  scene.carry_out();
  launched.has_saturated = driver.peek_saturation();
}

void Inspection::check_overflow(const Launched& launched) {
  const Step& step = launched.scene.step;
  for (size_t i = 0; i < launched.inputs.size(); ++i)
    if (const Value x = step.region.inputs[i]; x->is(leaf::input) && has_nan(launched.inputs[i]))
      throw bad_input("the input '{}' holds a NaN", leaf_name(x)).at(step.region.anchor->label());
  const std::optional<Overflow> found = find_overflow(launched, *inspector_.oracle_);
  if (found && !has_loss_scale_) throw found->error();
  if (found && !inspector_.has_warned_.exchange(true))
    warn(sformat("{}: {}; the loss scale is lowered", found->node, found->cause));
}

void Inspection::audit(const Launched& launched) {
  if (launched.scene.step.is_collective()) {
    ++inspector_.collectives_checked;
    return check_collective(launched);
  }
  ++inspector_.kernels_checked;
  if (has_loss_scale_ && launched.has_saturated) return;
  Oracle& oracle = *inspector_.oracle_;
  // Devices need not agree on all that a NaN spoils.
  const Leniency leniency{.ignores_non_finite =
                              has_loss_scale_ || std::ranges::any_of(launched.inputs, has_nan)};
  const std::optional<Mismatch> found =
      oracle.judge(launched.graph(), launched.inputs, launched.outputs, leniency);
  if (!found) return;
  const std::optional<Overflow> overflow = locate_overflow(launched, oracle);
  if (!overflow || (!found->is_overflow && !overflow->is_fp16))
    inspector_.report(blame(launched, *found, settings_, oracle));
  if (has_loss_scale_) return;
  if (source_ == nullptr) inspector_.report({overflow->error()});
  Tensors inputs;
  for (const Tensor& input : inputs_) inputs.push_back(input.to_host());
  inspector_.report(
      blame(*overflow, *source_, inputs, launched.scene.binding.symbols, settings_, oracle));
}

void Inspection::keep_remains(const Error& error, const Launched& launched) const {
  const Step& step = launched.scene.step;
  const std::string folder = debug_folder(settings_) + "/failure";
  Dump remains(folder, true);
  remains.begin(step);
  remains.add("input", step.region.inputs, launched.inputs);
  std::error_code ignored;
  std::filesystem::remove(folder + "/kernel.c", ignored);
  if (!step.source_file.empty())
    write_file(folder + "/kernel.c", FileBytes::open(step.source_file)->bytes());
  write_file(
      folder + "/kernel.txt",
      sformat("{}\n\n{}", error.what(), step.is_collective() ? "" : to_text(launched.graph())));
  warn(sformat("what {} was given is in '{}'", step.title(), folder));
}

}  // namespace graft
