// Ascend's rank tables, in both their forms.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace graft {

struct RankTable {
  struct Row {
    std::string server;
    std::string host;  ///< The server's address.
    std::string pod;   ///< Only the older form has any.
    int64_t device = 0;
  };

  std::vector<Row> rows;  ///< By rank.
  std::string text;
};

RankTable read_rank_table(const std::string& path);

}  // namespace graft
