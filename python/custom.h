// Custom ops whose rules are Python functions.
#pragma once

#include <nanobind/nanobind.h>

namespace graft {

void bind_custom(nanobind::module_& module);

}  // namespace graft
