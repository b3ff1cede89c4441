// The families of `raising_rules`. Each finds a composite by what it computes, however an exporter
// spelled it, and so may change the rounding.
#pragma once

#include "transform/rewrite.h"

namespace graft {

Rules activation_rules();
Rules norm_rules();
Rules attention_rules();

}  // namespace graft
