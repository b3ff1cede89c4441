// `graft._native.Function`: a model whose graph a Python function builds.
#pragma once

#include <nanobind/nanobind.h>

namespace graft {

void bind_function(nanobind::module_& module);

}  // namespace graft
