// The ONNX front end.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "import/model.h"
#include "import/onnx/code.h"
#include "import/onnx/lesson.h"
#include "import/onnx/tensors.h"

namespace graft::onnx {

class OnnxModel : public Model {
 public:
  /// External data is looked for beside `path`, which a model given as bytes does not have. `edit`
  /// gets the main graph once it is arranged and its tensors are read.
  OnnxModel(ModelProto proto, std::shared_ptr<const FileBytes> file,
            const std::optional<std::string>& path,
            const std::function<void(GraphProto&)>& edit = {});

  std::optional<Pause> translate(Graph& graph, State state) const override {
    return translate(graph, std::move(state), nullptr);
  }
  std::optional<Pause> translate(Graph& graph, State state, Lesson* lesson) const;
  std::map<std::string, Tensor> weights() const override;
  void check_unchanged() const override { weights_.check_unchanged(); }

  const ModelProto& proto() const { return proto_; }

 private:
  ModelProto proto_;
  Weights weights_;
  Code code_;
};

}  // namespace graft::onnx
