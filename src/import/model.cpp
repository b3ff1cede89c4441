// Opens a model, and tells the files that users mistake for one from the real thing.
#include "import/model.h"

#include <optional>

#include "base/error.h"
#include "base/file.h"
#include "import/akg/kernel.h"
#include "import/akg/load.h"
#include "import/lfs.h"
#include "import/onnx/load.h"
#include "import/onnx/ops/sequence.h"

namespace graft {
namespace {

struct Mistake {
  std::string_view signature, what, remedy;
};

constexpr Mistake mistakes[] = {
    {lfs_signature, "a Git LFS pointer", lfs_remedy},
    {"<!DOCTYPE", "a web page", "download the file itself, not the page that shows it"},
    {"<!doctype", "a web page", "download the file itself, not the page that shows it"},
    {"PK\3\4", "a zip archive",
     "unpack it; open a .pt2 file by its path in Python; or, if it is a PyTorch checkpoint, export "
     "the model with torch.onnx.export"},
    {"\x89graft", "a compiled model", "use the model that it was compiled from"},
    {"\x1f\x8b", "a gzip archive", "unpack it"},
};

}  // namespace

std::unique_ptr<Model> load_model(std::shared_ptr<const FileBytes> file,
                                  const std::optional<std::string>& path) {
  const std::string name = path.value_or("the model");
  const bool is_kernel = name.ends_with(".info") ||
                         (!name.ends_with(".onnx") && akg::looks_like_kernel(file->bytes()));
  try {
    refuse_mistaken_file(file->bytes(), is_kernel ? "an AKG kernel" : "an ONNX model");
    std::unique_ptr<Model> model =
        is_kernel ? akg::load(file->bytes())
                  : std::make_unique<onnx::OnnxModel>(onnx::decode(file->bytes()), file, path);
    model->name = name;
    return model;
  } catch (const Error& error) {
    throw error.at(name);
  }
}

void refuse_mistaken_file(std::string_view bytes, std::string_view wanted) {
  if (bytes.empty()) throw bad_input("it is empty").remedy("download or export it again");
  for (const Mistake& mistake : mistakes)
    if (bytes.starts_with(mistake.signature))
      throw bad_input("it is {}, not {}", mistake.what, wanted).remedy(std::string(mistake.remedy));
}

const std::map<std::string, decltype(HostCall::function)>& host_functions() {
  return onnx::host_functions;
}

}  // namespace graft
