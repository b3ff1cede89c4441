// Lets a front end that is written in Python build graphs.
#pragma once

#include <nanobind/nanobind.h>

#include "train/traced.h"

namespace graft {

void bind_builder(nanobind::module_& module);

/// Takes the GIL, calls `function` with a list of the values, and gives those that it returns. The
/// Python objects must not be used after that call.
Build in_python(nanobind::object function);

}  // namespace graft
