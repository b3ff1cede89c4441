// Finds the two files of a Paddle model, and joins them.
#include "import/paddle/load.h"

#include <filesystem>
#include <utility>

#include "base/error.h"
#include "import/mistakes.h"
#include "import/onnx/tensors.h"
#include "import/onnx/translators.h"
#include "import/paddle/parameters.h"
#include "import/paddle/program.h"

namespace graft::paddle {
namespace {

namespace fs = std::filesystem;

/// That in which translators use ONNX's ops.
constexpr int64_t opset = 21;

bool is_file(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

/// Paddle 3 may have written both, and then reads the first.
std::string with_prefix(const std::string& prefix) {
  for (const char* ending : {".json", ".pdmodel"})
    if (is_file(prefix + ending)) return prefix + ending;
  return "";
}

std::string in_folder(const std::string& folder) {
  std::set<std::string> programs;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    fs::path path = entry.path();
    const bool is_json = path.extension() == ".json" && is_file(path) &&
                         looks_like_json_program(FileBytes::open(path)->bytes());
    if (is_json || path.extension() == ".pdmodel")
      programs.insert(with_prefix(path.replace_extension()));
  }
  if (programs.size() > 1)
    throw bad_input("the folder '{}' holds several Paddle models: {}", folder, join(programs))
        .remedy("name one of them");
  return programs.empty() ? "" : *programs.begin();
}

void find_statistics(const GraphProto& block, std::set<std::string>& names) {
  for (const NodeProto& node : block.nodes) {
    if (node.translator != nullptr && node.translator->op.ends_with("batch_norm") &&
        node.inputs.size() > 2)
      names.insert({node.inputs[1], node.inputs[2]});
    for (const Attribute& attribute : node.attributes)
      if (attribute.graph) find_statistics(*attribute.graph, names);
  }
}

std::shared_ptr<const FileBytes> open_parameters(const ModelFile& program,
                                                 std::vector<onnx::StoredTensor>& parameters) {
  if (parameters.empty()) return FileBytes::copy_of("");
  if (!program.path)
    throw bad_input("its parameters are in a .pdiparams file, but the model was given as bytes")
        .remedy("give the model's path, so that the file can be found beside it");
  const std::string path = fs::path(*program.path).replace_extension(".pdiparams");
  if (!is_file(path))
    throw bad_input("the file of its parameters, '{}', is missing", path)
        .remedy("download or copy that file too, and keep it beside the program");
  try {
    const std::shared_ptr<const FileBytes> file = FileBytes::open(path);
    refuse_mistaken_file(file->bytes(), "a file of parameters");
    find_elements(file->bytes(), parameters);
    return file;
  } catch (const Error& error) {
    throw error.at(path);
  }
}

}  // namespace

bool is_program(const ModelFile& file) {
  const std::string_view bytes = file.bytes->bytes();
  return file.name().ends_with(".pdmodel") || looks_like_pdmodel(bytes) ||
         looks_like_json_program(bytes);
}

std::string program_at(const std::string& path) {
  std::error_code error;
  if (path.ends_with(".pdiparams")) return with_prefix(fs::path(path).replace_extension());
  if (fs::is_directory(path, error))
    if (std::string program = in_folder(path); !program.empty()) return program;
  return fs::exists(path, error) && !fs::is_directory(path, error) ? "" : with_prefix(path);
}

Decoded decode(const ModelFile& file) {
  const std::string_view bytes = file.bytes->bytes();
  refuse_mistaken_file(bytes, "a Paddle program");
  Program program = looks_like_json_program(bytes) ? read_json(bytes) : read_pdmodel(bytes);
  Decoded result{.parameters = open_parameters(file, program.parameters),
                 .buffers = {program.buffers.begin(), program.buffers.end()}};
  for (onnx::StoredTensor& parameter : program.parameters)
    program.graph.initializers.push_back({std::move(parameter)});
  // Paddle declares the wrong type for the results of some ops, so none is held to it.
  for (onnx::ValueInfo& output : program.graph.outputs)
    output.port.dtype = onnx::dtype_of(std::exchange(output.element_type, 0));
  find_statistics(program.graph, result.statistics);
  name_assignments_apart(program.graph);
  result.model = {std::move(program.graph), opset};
  return result;
}

}  // namespace graft::paddle
