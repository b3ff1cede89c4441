// `graft formats`: the types and layouts in which an AKG kernel can take and give its tensors.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/print.h"
#include "import/akg/select/select.h"

namespace graft {
namespace {

class ListFormats final : public Command {
 public:
  std::vector<Flag> flags() override { return {{"KERNEL", "FILE", "An AKG .info file", &path_}}; }

  void run(const Options& /*options*/) override {
    const std::string text = read_text(path_, "kernel", akg::kernel_mebibytes);
    // An ordered object looks through its keys at each insertion, unless it is used as a list.
    nlohmann::ordered_json::object_t answer;
    try {
      for (const akg::PortChoices& port : akg::select_formats(akg::read_kernel(text)))
        answer.emplace_back(
            port.key, nlohmann::ordered_json{
                          {"name", port.name}, {"dtype", port.dtypes}, {"format", port.formats}});
    } catch (const Error& error) {
      throw error.at(path_);
    }
    print_json(std::move(answer));
  }

 private:
  std::string path_;
};

}  // namespace

std::unique_ptr<Command> formats_command() { return std::make_unique<ListFormats>(); }

}  // namespace graft
