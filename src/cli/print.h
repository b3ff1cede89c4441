// Writing results to stdout. A write that fails is an error.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace graft {

using Table = std::vector<std::vector<std::string>>;

void print(std::string_view text);
void print_json(const nlohmann::ordered_json& value);
/// Lines up the columns.
void print_table(const Table& rows);
/// "1.5 MiB".
std::string size_text(double bytes);

}  // namespace graft
