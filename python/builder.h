// Lets a front end that is written in Python build graphs.
#pragma once

#include <nanobind/nanobind.h>

#include "ir/graph.h"

namespace graft {

void bind_builder(nanobind::module_& module);

/// Calls `build` with a list of the values, and gives those that it returns. They are of one graph,
/// and the Python objects must not be used after the call.
Values build_in_python(nanobind::handle build, Graph& graph, const Values& arguments);

}  // namespace graft
