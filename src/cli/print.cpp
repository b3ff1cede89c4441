#include "cli/print.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <system_error>

#include "base/error.h"
#include "base/system.h"

namespace graft {

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    throw failure("cannot write to standard output: {}", system_message());
}

void print_json(const nlohmann::ordered_json& value) {
  // Paths, and names from a model, need not be UTF-8.
  print(value.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n");
}

void print_table(const Table& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) line += sformat("{:{}}  ", row[i], widths[i]);
    print(line.substr(0, line.find_last_not_of(' ') + 1) + "\n");
  }
}

std::string size_text(double bytes) {
  return bytes < 0x1p20 ? sformat("{:.1f} KiB", bytes / 1024)
                        : sformat("{:.1f} MiB", bytes / 0x1p20);
}

}  // namespace graft
