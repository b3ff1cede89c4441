// `graft compile`: compiles a model for some sizes, and writes it as a `.graft` file.
#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/inputs.h"
#include "cli/print.h"
#include "runtime/inputs.h"
#include "runtime/open.h"
#include "runtime/stored/stored.h"

namespace graft {
namespace {

constexpr size_t most_conditions = 6;

/// "cpu:avx2", a device, or a chip of the chosen device.
void aim_at(const std::string& target, Settings& settings) {
  const size_t colon = target.rfind(':');
  const bool is_device = installed_plugins(settings).contains(target) || is_plugin_path(target);
  settings.target = colon != std::string::npos ? target.substr(colon + 1) : is_device ? "" : target;
  if (colon == std::string::npos && !is_device) return;
  const std::string device = target.substr(0, colon);
  if (settings.has_device && split_device(settings.device).first != device)
    throw bad_input("--target names the device '{}', but the device is '{}'", device,
                    settings.device)
        .remedy("keep one");
  settings.device = device;
}

std::string shapes_of(const NamedTensors& inputs) {
  std::vector<std::string> all;
  for (const auto& [name, tensor] : inputs)
    all.push_back(sformat("{}={}", name, join(tensor.shape(), "x")));
  return join(all, ",");
}

/// What the first stages ask of the axes that vary. Their symbols are those axes, in order.
std::string conditions_of(const Runner& runner) {
  std::vector<std::string> axes, cases;
  for (const Port& port : runner.model().inputs)
    for (size_t axis = 0; axis < port.shape.size(); ++axis)
      if (port.shape[axis].size < 0) axes.push_back(sformat("{}.shape[{}]", port.name, axis));
  const bool has_ranks = std::ranges::all_of(runner.model().inputs, &Port::ranked);
  const std::function<std::string(const Size::Atom&)> spell = [&](const Size::Atom& atom) {
    if (atom.kind != Size::Atom::Kind::symbol)
      return sformat("(({}) // ({}))", atom.dividend.str(spell), atom.divisor.str(spell));
    return has_ranks && atom.id < std::ssize(axes) ? axes[atom.id] : atom.name;
  };
  for (const auto& each : runner.stages()) {
    if (each->stage.entry->state.position != 0) continue;
    std::vector<std::string> conditions;
    for (const auto& [size, test] : each->stage.symbols->guards()) {
      // Nobody asks about empty inputs.
      if (test == Guard::Test::nonzero && size.constant() == 0 && size.terms().size() == 1)
        continue;
      constexpr const char* signs[] = {"==", "!=", ">="};
      conditions.push_back(sformat("{} {} {}", (size - size.constant()).str(spell),
                                   signs[static_cast<size_t>(test)], -size.constant()));
    }
    if (conditions.empty())
      return axes.empty() && has_ranks ? "the model's own sizes" : "any sizes but 0";
    if (conditions.size() > most_conditions)
      conditions.resize(most_conditions), conditions.emplace_back("more");
    cases.push_back(join(conditions, " and "));
  }
  return "sizes where\n    " + join(cases, ",\n    or ");
}

bool depends_on_data(const Runner& runner) {
  return std::ranges::any_of(runner.stages(),
                             [](const auto& each) { return each->stage.exit.has_value(); });
}

class Compile final : public Command {
 public:
  std::vector<Flag> flags() override {
    return given_.with({{"-o,--output", "OUT.graft", "Where to write it", &output_},
                        {"--profile", "NAME=1x128,...|IN.npz",
                         "Compile for just these shapes; it may be repeated", &profiles_},
                        {"--target", "[DEVICE:]CHIP",
                         "Compile for a chip that need not be here, such as cpu:avx2", &target_}});
  }

  void run(const Options& options) override {
    if (output_.empty()) throw bad_input("no output is named").remedy("-o OUT.graft");
    if (given_.reads(output_))
      throw bad_input("-o {} would overwrite a file that this reads", output_)
          .remedy("another name for the output");
    Settings settings(options);
    if (!target_.empty()) aim_at(target_, settings);
    Runner runner(open_model(ModelFile::open(given_.model), settings),
                  std::make_shared<Workshop>(settings), SIZE_MAX);
    std::string sizes = profiles_.empty() ? cover_symbols(runner) : cover_profiles(runner);
    if (depends_on_data(runner)) sizes += ", with data that takes the same turns as the examples";
    stored::save(runner, sizes, output_);
    std::error_code error;
    const auto bytes = std::filesystem::file_size(output_, error);
    print(sformat("{}: {}, for '{}' and for {}\n", output_,
                  size_text(error ? 0 : static_cast<double>(bytes)),
                  runner.device().driver()->plugin.name, sizes));
  }

 private:
  /// Only a run can tell which stages follow the first.
  void cover(Runner& runner, const NamedTensors& inputs) const {
    if (target_.empty()) return void(runner.run(inputs));
    try {
      runner.prepare(checked_inputs(runner.model().inputs, inputs, &runner.model()));
      runner.workshop().warn_of_unknown_names();
    } catch (const Error& error) {
      throw error.at(given_.model);
    }
    if (depends_on_data(runner))
      throw bad_input("its sizes or branches depend on data, so compiling it takes a run")
          .remedy("compile on the device, without --target")
          .at(given_.model);
  }

  /// A batch of 1 may broadcast, so it and any other are compiled each by itself.
  std::string cover_symbols(Runner& runner) const {
    const std::vector<Port>& ports = runner.model().inputs;
    const NamedTensors inputs = given_.inputs(ports);
    cover(runner, inputs);
    NamedTensors other = inputs;
    bool has_batch = false;
    for (const Port& port : ports) {
      if (port.shape.empty() || port.shape[0].size >= 0 || inputs.at(port.name).count() == 0)
        continue;
      const Tensor& x = inputs.at(port.name);
      Ints shape = x.shape(), strides = strides_of(shape);
      shape[0] = shape[0] == 1 ? 2 : 1, strides[0] = 0;
      copy_strided({other[port.name] = Tensor(x.dtype(), shape), strides_of(shape)}, {x, strides},
                   shape);
      has_batch = true;
    }
    try {
      if (has_batch) cover(runner, other);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::bad_input) throw;  // Otherwise the first axis is no batch.
    }
    return conditions_of(runner);
  }

  std::string cover_profiles(Runner& runner) const {
    runner.fixes_inputs = true;
    std::vector<std::string> all;
    for (const std::string& profile : profiles_) {
      ModelFlags own = given_;
      if (profile.ends_with(".npz") || profile.ends_with(".npy")) {
        own.files.push_back(profile);
      } else {
        std::ranges::copy(split_list(profile), std::back_inserter(own.shapes));
      }
      const NamedTensors inputs = own.inputs(runner.model().inputs);
      cover(runner, inputs);
      if (std::ranges::count(all, shapes_of(inputs)) == 0) all.push_back(shapes_of(inputs));
    }
    return join(all, " or ");
  }

  ModelFlags given_;
  std::string output_, target_;
  std::vector<std::string> profiles_;
};

}  // namespace

std::unique_ptr<Command> compile_command() { return std::make_unique<Compile>(); }

}  // namespace graft
