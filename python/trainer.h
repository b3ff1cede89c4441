// Binds the trainer.
#pragma once

#include <nanobind/nanobind.h>

namespace graft {

void bind_trainer(nanobind::module_& module);

}  // namespace graft
