// `graft run`: runs a model once, and saves or summarises its outputs.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/file.h"
#include "base/npy.h"
#include "base/tensor.h"
#include "cli/command.h"
#include "cli/inputs.h"
#include "cli/npz.h"
#include "cli/print.h"

namespace graft {
namespace {

constexpr int64_t most_listed = 8;

std::string listing(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return join(elements<Wide>(tensor), " ");
  std::vector<std::string> words;
  for (const double number : elements<double>(tensor)) words.push_back(sformat("{:.6g}", number));
  return join(words, " ");
}

std::string statistics(const Tensor& tensor) {
  std::vector<double> numbers = elements<double>(tensor);
  const size_t nans = std::erase_if(numbers, [](double number) { return std::isnan(number); });
  if (numbers.empty()) return "all NaN";
  const auto [least, most] = std::minmax_element(numbers.begin(), numbers.end());
  const double sum = std::accumulate(numbers.begin(), numbers.end(), 0.0);
  return sformat("min {:.6g}, mean {:.6g}, max {:.6g}{}", *least,
                 sum / static_cast<double>(numbers.size()), *most,
                 nans == 0 ? "" : sformat(", {} NaN", nans));
}

void summarise(const NamedArrays& outputs) {
  Table rows;
  for (const auto& [name, array] : outputs) {
    const Tensor& tensor = array.tensor;
    rows.push_back({name, describe(tensor),
                    tensor.count() <= most_listed ? listing(tensor) : statistics(tensor)});
  }
  print_table(rows);
}

class Run final : public Command {
 public:
  std::vector<Flag> flags() override {
    return given_.with(
        {{"-o,--output", "OUT.npz", "Save the outputs, instead of summarising them", &output_}});
  }

  void run(const Options& options) override {
    if (given_.reads(output_))
      throw bad_input("-o {} would overwrite a file that this run reads", output_)
          .remedy("another name for the output");
    const Session session(given_.model, options);
    const std::vector<Port>& ports = session.outputs();
    const bool one_array = output_.ends_with(".npy");
    if (one_array && ports.size() != 1)
      throw bad_input("'{}' can hold one array, and the model has {} outputs", output_,
                      ports.size())
          .remedy("-o OUT.npz");

    const NamedTensors inputs = given_.inputs(session.inputs());
    NamedArrays outputs;
    for (const Tensor& tensor : session.run(inputs)) {
      const Port& port = ports[outputs.size()];
      outputs.emplace_back(port.name, Array{tensor, port.complex});
    }
    if (output_.empty()) return summarise(outputs);
    write_file(output_, one_array ? npy_bytes(outputs[0].second) : npz_bytes(outputs));
  }

 private:
  ModelFlags given_;
  std::string output_;
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<Run>(); }

}  // namespace graft
