// How a Program runs, in the terms of the user's model.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "runtime/runner.h"

namespace graft {

/// "f32[1,64,56,56]{NHWC}".
std::string describe(Value value, const Binding& binding);
/// Its `device`, `provider`, `ops`, `origins`, `origin_ops`, `inputs` and `outputs`.
nlohmann::ordered_json describe_kernel(const Step& step, const Binding& binding);
/// To other ranks.
int64_t sent_bytes(const Binding& binding);

/// The JSON of `Session::explain`.
std::string report(const RunRecord& run, const Device& device);

}  // namespace graft
