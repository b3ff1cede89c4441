#include "generate/folder.h"

#include <filesystem>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "import/mistakes.h"

namespace graft::generate {
namespace {

namespace fs = std::filesystem;

constexpr size_t json_mebibytes = 64;
const std::string whole_file = "model.safetensors", index_file = "model.safetensors.index.json";
const std::string mismatch_remedy = "take config.json and the weights from the same model";

std::optional<Tokens> stop_tokens_in(const Config& config) {
  const std::optional<JsonValue> given = config.find("eos_token_id");
  if (!given) return std::nullopt;
  if (!given->is(JsonValue::Kind::list)) return Tokens{given->integer()};
  Tokens tokens;
  for (const JsonValue& item : given->items()) tokens.push_back(item.integer());
  return tokens;
}

}  // namespace

Folder::Folder(std::string path) : path_(std::move(path)) {
  if (!has("config.json")) {
    std::error_code ignored;
    throw bad_input(fs::is_directory(path_, ignored) ? "there is no config.json in '{}'"
                    : fs::exists(path_, ignored)     ? "'{}' is not a folder"
                                                     : "there is no folder '{}'",
                    path_)
        .remedy("give a folder with config.json and safetensors files, as `hf download` writes it");
  }
  const auto note_stop_tokens = [&](const Config& config) {
    stop_tokens_ = stop_tokens_in(config).value_or(stop_tokens_);
  };
  read_json("config.json", [&](const Config& config) {
    blueprint_ = read_blueprint(config);
    note_stop_tokens(config);
  });
  if (has("generation_config.json")) read_json("generation_config.json", note_stop_tokens);
  for (const std::string& file : weight_files()) read_weights(file);
}

bool Folder::has(const std::string& file) const {
  std::error_code ignored;
  return !path_.empty() && fs::exists(fs::path(path_) / file, ignored);
}

void Folder::read_json(const std::string& file,
                       const std::function<void(const Config&)>& use) const {
  const std::string path = fs::path(path_) / file;
  const std::string text = read_text(path, "file", json_mebibytes);
  try {
    refuse_mistaken_file(text, "a JSON file");
    use(Config(JsonValue::parse(text)));
  } catch (const Error& error) {
    throw error.at(path);
  }
}

std::vector<std::string> Folder::weight_files() const {
  if (has(whole_file)) return {whole_file};
  if (!has(index_file))
    throw bad_input("there is no {} or {} in '{}'", whole_file, index_file, path_)
        .remedy(
            "download the weights too; convert a pytorch_model.bin with transformers' "
            "from_pretrained and save_pretrained");
  std::set<std::string> shards;
  read_json(index_file, [&](const Config& index) {
    for (const JsonValue& entry : index.at("weight_map").members()) {
      const std::string shard = entry.string();
      if (shard.empty() || shard.find_first_of({'/', '\0'}) != std::string::npos)
        throw entry.mistaken_for("the name of a file in the same folder");
      if (shards.insert(shard).second && !has(shard))
        throw bad_input("the shard {} is missing", shard).remedy("download it into this folder");
    }
  });
  return {shards.begin(), shards.end()};
}

void Folder::read_weights(const std::string& file) {
  const std::string path = fs::path(path_) / file;
  const auto& bytes = files_.emplace_back(FileBytes::open(path));
  try {
    refuse_mistaken_file(bytes->bytes(), "a safetensors file");
    try {
      tensors_.merge(read_safetensors(bytes));
    } catch (const Error& error) {
      throw error.remedy("download the file again");
    }
  } catch (const Error& error) {
    throw error.at(path);
  }
}

const Tensor* Folder::find(const std::string& name) const {
  auto found = tensors_.find(name);
  if (found == tensors_.end()) found = tensors_.find(name.substr(name.find('.') + 1));
  return found != tensors_.end() ? &found->second : nullptr;
}

Tensor Folder::weight(const std::string& name, const Ints& shape) const {
  const Tensor* tensor = find(name);
  if (tensor == nullptr)
    throw bad_input("the weight '{}' is missing", name).remedy(mismatch_remedy);
  if (tensor->shape() != shape || !is_float(tensor->dtype()))
    throw bad_input("the weight '{}' is {}, but config.json calls for {} floats", name,
                    describe(*tensor), shape)
        .remedy(mismatch_remedy);
  used_.insert(tensor);
  return *tensor;
}

void Folder::warn_of_unused() const {
  std::vector<std::string> unused;
  for (const auto& [name, tensor] : tensors_) {
    // Older files also hold masks and tables of angles, which have no weight beside them.
    const bool is_parameter = tensors_.contains(name.substr(0, name.rfind('.')) + ".weight");
    if (is_parameter && !used_.contains(&tensor)) unused.push_back(name);
  }
  if (unused.empty()) return;
  warn(sformat("in '{}', config.json leaves {} unused, such as '{}'; try: {}", path_,
               counted(std::ssize(unused), "weight"), unused[0], mismatch_remedy));
}

void Folder::check_unchanged() const {
  for (const auto& file : files_) file->check_unchanged();
}

}  // namespace graft::generate
