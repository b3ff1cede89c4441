// The job that this process is in, and its collectives as ops.
#pragma once

#include <nanobind/nanobind.h>

namespace graft {

void bind_cluster(nanobind::module_& module);

}  // namespace graft
