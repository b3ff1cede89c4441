// Binds the generator.
#pragma once

#include <nanobind/nanobind.h>

namespace graft {

void bind_generator(nanobind::module_& module);

}  // namespace graft
