// An AKG kernel as a model.
#pragma once

#include "import/model.h"

namespace graft::akg {

std::unique_ptr<Model> load(std::string_view bytes);

}  // namespace graft::akg
