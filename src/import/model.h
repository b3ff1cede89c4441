// What every front end gives the engine.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graft/graft.h"
#include "import/model_file.h"
#include "import/pause.h"

namespace graft {

/// A model that has been read and checked, but not yet fitted to any input sizes.
class Model {
 public:
  virtual ~Model() = default;

  /// Adds the model's nodes to `graph`, from `state` on, until it has to pause or can add the
  /// outputs. It is called again for sizes that fail the guards, and gives the same tensors as
  /// large constants each time, so that their packed forms are shared.
  virtual std::optional<Pause> translate(Graph& graph, State state) const = 0;
  /// A compiled model cannot, and says what it lacks for the data of a run at that position.
  virtual void check_can_translate(size_t /*position*/, const Data& /*data*/) const {}
  /// What the caller gave for an input, converted if the format allows it in several forms.
  virtual Tensor adapt(size_t /*input*/, Tensor tensor) const { return tensor; }
  /// By their names in the file.
  virtual std::map<std::string, Tensor> weights() const { return {}; }
  /// Throws if a file that weights are mapped from has been overwritten.
  virtual void check_unchanged() const = 0;

  std::string name;  ///< For messages.
  std::vector<Port> inputs, outputs;
  bool is_preprocessed = false;  ///< Whether the options that ask for that have been applied.
};

/// Refuses a malformed model, and lists every op that cannot be translated.
std::unique_ptr<Model> load_model(const ModelFile& file);

/// All that a `HostCall` may name, each by a name that compiled models store.
const std::map<std::string, decltype(HostCall::function)>& host_functions();

}  // namespace graft
