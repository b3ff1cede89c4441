// The Paddle front end.
#pragma once

#include <set>

#include "import/model_file.h"
#include "import/onnx/proto.h"

namespace graft::paddle {

bool is_program(const ModelFile& file);
/// The program that a folder holds, or that starts with a prefix. Empty if there is none.
std::string program_at(const std::string& path);

struct Decoded {
  onnx::ModelProto model;
  std::shared_ptr<const FileBytes> parameters;  ///< The model's initializers point into it.
  std::set<std::string> statistics;             ///< Those that batch norm keeps.
  std::set<std::string> buffers;                ///< Those that the file says are not trained.
};

Decoded decode(const ModelFile& file);

}  // namespace graft::paddle
