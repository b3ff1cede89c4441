#include "readers.h"

#include <nlohmann/json.hpp>
#include <stdexcept>

#include "base/bugs.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/temporary_folder.h"
#include "cli/npz.h"
#include "cluster/rank_table.h"
#include "compile/precision/overrides.h"
#include "compile/switches.h"
#include "import/image/recipe.h"
#include "runtime/stored/container.h"
#include "runtime/stored/stored.h"
#include "train/checkpoint.h"
#include "train/network.h"

namespace graft::fuzz {
namespace {

/// Gives its path.
std::string written(const std::string& name, std::string_view bytes) {
  static const TemporaryFolder folder;
  write_file(folder.path / name, bytes);
  return folder.path / name;
}

std::pair<std::string_view, std::string_view> first_and_rest(std::string_view bytes) {
  const size_t end = bytes.find(separator);
  return {bytes.substr(0, end), end == bytes.npos ? "" : bytes.substr(end + separator.size())};
}

/// So that the sanitizer sees a tensor that reaches past its file.
void touch(const Tensor& tensor) { hash_bytes(std::string(bytes_of(tensor))); }

/// Most of a front end only runs once it has sizes. The inputs need no elements for that.
void translate(const std::string& path) {
  const std::unique_ptr<Model> model = load_model(ModelFile::open(path));
  Frame frame;
  for (const Port& port : model->inputs) {
    Ints shape;
    for (const Port::Axis& axis : port.shape) shape.push_back(axis.size < 0 ? 4 : axis.size);
    frame.slots.emplace_back(without_elements(port.dtype, shape));
  }
  trace(*model, std::make_shared<const Entry>(first_entry(model->inputs)), frame);
}

void onnx(std::string_view bytes) { translate(written("model.onnx", bytes)); }
void akg(std::string_view bytes) { translate(written("kernel.info", bytes)); }

void paddle(std::string_view bytes) {
  const auto [program, parameters] = first_and_rest(bytes);
  written("model.pdiparams", parameters);
  translate(written(program.starts_with('{') ? "model.json" : "model.pdmodel", program));
}

void arrays(std::string_view bytes) {
  if (!is_npz(bytes)) return touch(read_npy(bytes).tensor);
  for (const auto& [name, array] : read_npz(bytes)) touch(array.tensor);
}

void safetensors(std::string_view bytes) {
  for (const auto& [name, tensor] : read_safetensors(FileBytes::copy_of(bytes))) touch(tensor);
}

/// A whole file, or its blobs and its table, which then get the right checksum. On `ref` it holds
/// no native code, which could do anything.
void compiled(std::string_view bytes) {
  std::string file(bytes);
  if (const auto [blobs, table] = first_and_rest(bytes); !table.empty()) {
    file.clear();
    const Sink sink = [&](std::string_view part) { file += part; };
    stored::Packer packer(sink);
    packer.add(blobs);
    packer.finish(table);
  }
  stored::load(FileBytes::copy_of(file), "model.graft",
               Settings({{"device", "ref"}, {"threads", "1"}, {"cache", "off"}}));
}

/// A manifest, and the tensors of each rank. The checksums are put right where that can be done.
void checkpoint(std::string_view bytes) {
  const auto [text, rest] = first_and_rest(bytes);
  // Its parser takes any depth, but copying and printing would overflow the stack.
  const bool is_shallow = std::ranges::count(text, '[') + std::ranges::count(text, '{') < 64;
  auto manifest = nlohmann::ordered_json::parse(is_shallow ? text : "", nullptr, false);
  auto add = [left = rest](nlohmann::ordered_json& entry, int rank) mutable {
    const auto [tensors, others] = first_and_rest(left);
    left = others;
    if (!entry.is_object()) return;
    const std::string name = sformat("{}.safetensors", rank);
    written(name, tensors);
    entry["tensors"] = name;
    entry["tensors_checksum"] = digest(tensors);
  };
  if (manifest.is_object()) {
    add(manifest, 0);
    if (manifest.contains("shards") && manifest["shards"].is_array())
      for (int rank = 0; auto& shard : manifest["shards"]) add(shard, ++rank);
    manifest.erase("checksum");
    manifest["checksum"] = digest(manifest.dump());
  }
  const Checkpoint read = read_checkpoint(
      Job::alone(), written("manifest.json", manifest.is_object() ? manifest.dump() : text));
  for (const auto& [name, pieces] : read.tensors) touch(read.whole(name));
}

void rank_table(std::string_view bytes) { read_rank_table(written("ranks.json", bytes)); }

/// The first byte says which kind of file the others are.
void options(std::string_view bytes) {
  if (bytes.empty()) return;
  const std::string path = written("options", bytes.substr(1));
  switch (bytes[0]) {
    case 'a':
      image::read_aipp(path);
      break;
    case 'd':
      read_dtypes_file(path);
      break;
    case 'm':
      read_mixlist(path);
      break;
    case 's':
      static_cast<void>(Switches(Settings({{"fusion_switch_file", path}})));
      break;
    default: {
      const Settings settings(Options().load(path));
      read_precision_ops(settings.precision_ops);
      image::parse_recipes(settings.preprocess);
    }
  }
}

}  // namespace

const std::map<std::string, Reader>& readers() {
  static const std::map<std::string, Reader> all = {{"onnx", onnx},
                                                    {"paddle", paddle},
                                                    {"akg", akg},
                                                    {"arrays", arrays},
                                                    {"safetensors", safetensors},
                                                    {"compiled", compiled},
                                                    {"checkpoint", checkpoint},
                                                    {"rank_table", rank_table},
                                                    {"options", options}};
  return all;
}

bool accepts(Reader reader, std::string_view bytes) {
  bool is_accepted = true;
  try {
    reader(bytes);
  } catch (const Error&) {
    is_accepted = false;
  }
  if (const std::string bug = first_bug(); !bug.empty()) throw std::logic_error(bug);
  return is_accepted;
}

}  // namespace graft::fuzz
