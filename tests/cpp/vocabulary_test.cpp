// docs/device-ops.md is part of the ABI, so it has exactly the engine's ops and attributes.
#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <sstream>

#include "graft/plugin.h"
#include "ir/op.h"

namespace graft::test {
namespace {

/// By op: whether it is a composite, and its attributes as the page spells them.
using Vocabulary = std::map<std::string, std::pair<bool, std::string>>;

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream in(text);
  for (std::string part; std::getline(in >> std::ws, part, separator);)
    parts.push_back(part.substr(0, part.find_last_not_of(' ') + 1));
  return parts;
}

TEST(Vocabulary, IsDocumented) {
  Vocabulary defined;
  for (const Op* op : all_ops()) {
    std::vector<std::string> attributes;
    for (const auto& [name, example] : op->attributes) {
      const char* mark = std::holds_alternative<double>(example)        ? "*real* "
                         : std::holds_alternative<std::string>(example) ? "*text* "
                                                                        : "";
      attributes.push_back(sformat("{}`{}`", mark, name));
    }
    if (op->kind != Op::Kind::leaf && !op->is_tailored)
      defined[sformat("`{}`", op->name)] = {op->kind == Op::Kind::composite, join(attributes)};
  }

  std::ifstream page(DOCS "/device-ops.md");
  bool composites = false;
  bool names_version = false;
  for (std::string line; std::getline(page, line);) {
    composites |= line == "## Composites";
    names_version |= line.find(sformat("in version {} ", GRAFT_ABI_MAJOR)) != std::string::npos;
    if (!line.starts_with("| `")) continue;
    const std::vector<std::string> cells = split(line, '|');
    for (const std::string& op : split(cells.at(1), ',')) {
      EXPECT_EQ(std::pair(composites, cells.at(3)), defined[op]) << op;
      EXPECT_TRUE(find_op(op.substr(1, op.size() - 2))) << op;
      defined.erase(op);
    }
  }
  EXPECT_TRUE(names_version);
  EXPECT_EQ(defined, Vocabulary()) << "add these to docs/device-ops.md";
}

}  // namespace
}  // namespace graft::test
