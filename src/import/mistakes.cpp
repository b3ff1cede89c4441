#include "import/mistakes.h"

#include <filesystem>

#include "base/error.h"
#include "import/lfs.h"
#include "import/onnx/wire.h"

namespace graft {
namespace {

struct Mistake {
  std::string_view what, remedy;
};

constexpr Mistake saved_model = {
    "a TensorFlow SavedModel",
    "convert it with `python -m tf2onnx.convert --saved-model FOLDER --output model.onnx`"};
constexpr Mistake frozen_graph = {"a TensorFlow graph",
                                  "convert it with `python -m tf2onnx.convert --graphdef FILE "
                                  "--inputs x:0 --outputs y:0 --output "
                                  "model.onnx`, with the names of its own inputs and outputs"};
constexpr Mistake checkpoint = {"a pickled PyTorch file",
                                "graft unpickles nothing. Load it in PyTorch, and use "
                                "torch.compile(model, backend=\"graft\") or "
                                "torch.onnx.export"};
constexpr Mistake paddle_state = {
    "a pickle of Paddle's parameters, without a program",
    "graft unpickles nothing. Load it in Paddle with set_state_dict, and save the model with "
    "paddle.jit.save"};
constexpr Mistake pickle = {
    "a Python pickle",
    "graft unpickles nothing. Load it where it was written, and save the model with "
    "torch.onnx.export or paddle.jit.save"};

struct Signature {
  size_t offset;
  std::string_view bytes;
  Mistake mistake;
};

constexpr Mistake web_page = {"a web page", "download the file itself, not the page that shows it"};
constexpr Signature signatures[] = {
    {0, lfs_signature, {"a Git LFS pointer", lfs_remedy}},
    {0, "<!DOCTYPE", web_page},
    {0, "<!doctype", web_page},
    {0,
     "PK\3\4",
     {"a zip archive",
      "unpack it; open a .pt2 file by its path in Python; or, if it is a PyTorch checkpoint, "
      "export the model with torch.onnx.export"}},
    {0, "\x89graft", {"a compiled model", "use the model that it was compiled from"}},
    {0, "\x1f\x8b", {"a gzip archive", "unpack it"}},
    {0,
     "GGUF",
     {"a GGUF file",
      "give `graft generate` the Hugging Face folder that it was made from; or make one with "
      "transformers, by from_pretrained(FOLDER, gguf_file=FILE) and save_pretrained"}},
    {2,
     {"\0\0TFL3", 6},
     {"a TensorFlow Lite model",
      "convert it with `python -m tf2onnx.convert --tflite FILE --output model.onnx`"}},
    // The number that torch.save wrote first, before it wrote archives.
    {0, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", checkpoint},
};

/// The numbers of a message's first two fields. Zero for one that is missing or malformed.
std::pair<uint32_t, uint32_t> first_fields(std::string_view message, std::string_view& first) try {
  onnx::Fields field(message);
  if (!field.next()) return {};
  const uint32_t number = field.number();
  if (message[0] == '\n') first = field.bytes();
  return {number, field.next() ? field.number() : 0};
} catch (const protozero::exception&) {
  return {};
}

/// These have no signature. A SavedModel has a version and then a graph in field 2, where ONNX has
/// a producer's name. A frozen graph starts with a node, which starts with its name and its op.
const Mistake* tensorflow_kind(std::string_view bytes) {
  constexpr std::pair<uint32_t, uint32_t> one_and_two = {1, 2};
  std::string_view node, name;
  const auto fields = first_fields(bytes, node);
  if (fields == one_and_two && bytes.starts_with("\x08\x01\x12") &&
      bytes.substr(0, 12).find('\n') != std::string_view::npos)
    return &saved_model;
  return fields.first == 1 && first_fields(node, name) == one_and_two && !name.empty()
             ? &frozen_graph
             : nullptr;
}

const Mistake* kind_of(std::string_view bytes) {
  const auto has = [](std::string_view part, std::string_view word) {
    return part.find(word) != std::string_view::npos;
  };
  const std::string_view start = bytes.substr(0, 512);
  const std::string_view end = bytes.substr(bytes.size() - std::min<size_t>(bytes.size(), 1 << 20));
  if (bytes.starts_with("PK\3\4") && has(start, "/data.pkl")) return &checkpoint;
  for (const Signature& signature : signatures)
    if (bytes.size() > signature.offset &&
        bytes.substr(signature.offset).starts_with(signature.bytes))
      return &signature.mistake;
  // The protocol, and the instruction to stop. A safetensors file may start in the same way.
  if (bytes.size() > 8 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5 &&
      bytes.ends_with('.') && bytes[8] != '{')
    return has(end, "StructuredToParameterName@@") ? &paddle_state : &pickle;
  return tensorflow_kind(bytes);
}

}  // namespace

void refuse_mistaken_file(std::string_view bytes, std::string_view wanted) {
  if (bytes.empty()) throw bad_input("it is empty").remedy("download or export it again");
  if (const Mistake* mistake = kind_of(bytes))
    throw bad_input("it is {}, not {}", mistake->what, wanted).remedy(std::string(mistake->remedy));
}

void refuse_mistaken_folder(const std::string& path) {
  std::error_code error;
  for (const char* file : {"/saved_model.pb", "/saved_model.pbtxt"})
    if (std::filesystem::exists(path + file, error))
      throw bad_input("it is {}", saved_model.what)
          .remedy(std::string(saved_model.remedy))
          .at(path);
}

}  // namespace graft
