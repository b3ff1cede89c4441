// Opens a model with the front end for its format.
#include "import/model.h"

#include "base/error.h"
#include "import/akg/kernel.h"
#include "import/akg/load.h"
#include "import/mistakes.h"
#include "import/onnx/load.h"
#include "import/onnx/ops/sequence.h"
#include "import/paddle/load.h"

namespace graft {
namespace {

std::unique_ptr<Model> load_by_format(const ModelFile& file) {
  if (paddle::is_program(file)) {
    paddle::Decoded decoded = paddle::decode(file);
    return std::make_unique<onnx::OnnxModel>(std::move(decoded.model), decoded.parameters,
                                             std::nullopt);
  }
  const std::string_view bytes = file.bytes->bytes();
  const bool is_kernel = file.name().ends_with(".info") ||
                         (!file.name().ends_with(".onnx") && akg::looks_like_kernel(bytes));
  refuse_mistaken_file(bytes, is_kernel ? "an AKG kernel" : "an ONNX model");
  if (is_kernel) return akg::load(bytes);
  return std::make_unique<onnx::OnnxModel>(onnx::decode(bytes), file.bytes, file.path);
}

}  // namespace

ModelFile ModelFile::open(const std::string& path) {
  const std::string program = paddle::program_at(path);
  if (!program.empty()) return {FileBytes::open(program), program};
  refuse_mistaken_folder(path);
  return {FileBytes::open(path), path};
}

std::unique_ptr<Model> load_model(const ModelFile& file) try {
  std::unique_ptr<Model> model = load_by_format(file);
  model->name = file.name();
  return model;
} catch (const Error& error) {
  throw error.at(file.name());
}

const std::map<std::string, decltype(HostCall::function)>& host_functions() {
  return onnx::host_functions;
}

}  // namespace graft
