// Steps of a run, as the tables of `graft explain` and `graft bench` show them.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace graft {

/// "matmul, add x2".
std::string ops_text(const nlohmann::ordered_json& step);
/// The first output, and how many more there are.
std::string result_text(const nlohmann::ordered_json& step);

/// Takes what `profile` gives. The longest kernel comes first.
void print_profile(const nlohmann::ordered_json& profile);

}  // namespace graft
