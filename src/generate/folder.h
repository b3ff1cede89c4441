// A model as Hugging Face stores it: `config.json`, and safetensors files.
#pragma once

#include <set>

#include "base/safetensors.h"
#include "generate/architecture.h"
#include "graft/generate.h"

namespace graft::generate {

class Folder {
 public:
  explicit Folder(std::string path);

  const std::string& path() const { return path_; }
  const Blueprint& blueprint() const { return blueprint_; }
  const Tokens& stop_tokens() const { return stop_tokens_; }

  /// Refuses one that is missing, has another shape, or holds no floats.
  Tensor weight(const std::string& name, const Ints& shape) const;
  /// Null if there is none. A model that was saved without its head lacks the first part of each
  /// name, and is found too.
  const Tensor* find(const std::string& name) const;
  /// Of parameters that `weight` was never asked for: a config.json may describe too little.
  void warn_of_unused() const;
  void check_unchanged() const;

 private:
  bool has(const std::string& file) const;
  /// Errors in `use` are put down to the file.
  void read_json(const std::string& file, const std::function<void(const Config&)>& use) const;
  std::vector<std::string> weight_files() const;
  void read_weights(const std::string& file);

  std::string path_;
  Blueprint blueprint_;
  Tokens stop_tokens_;
  NamedTensors tensors_;
  mutable std::set<const Tensor*> used_;
  std::vector<std::shared_ptr<const FileBytes>> files_;
};

}  // namespace graft::generate
