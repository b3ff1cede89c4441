// Which of a caller's tensors a run overwrites.
#include "graft/graft.h"
#include "support.h"

namespace graft::test {
namespace {

constexpr std::string_view doubling = R"({
  "input_desc": [[{"tensor_name": "x", "shape": [2], "data_type": "float32"}]],
  "output_desc": [],
  "op_desc": [
    {"name": "AddN",
     "input_desc": [[{"tensor_name": "x", "shape": [2], "data_type": "float32"},
                     {"tensor_name": "x", "shape": [2], "data_type": "float32"}]],
     "output_desc": [{"tensor_name": "sum", "shape": [2], "data_type": "float32"}]},
    {"name": "Assign",
     "input_desc": [[{"tensor_name": "x", "shape": [2], "data_type": "float32"}],
                    [{"tensor_name": "sum", "shape": [2], "data_type": "float32"}]],
     "output_desc": [{"tensor_name": "y", "shape": [2], "data_type": "float32"}]}]})";

TEST(Assignment, ReachesOnlyMemoryThatIsKnownToBeWritable) {
  const Session session(std::as_bytes(std::span(doubling)), {{"device", "ref"}});
  ASSERT_TRUE(session.inputs()[0].assigned);
  auto after = [&](const Tensor& x, const RunOptions& options = {}) {
    EXPECT_EQ(integers(session.run({{"x", x}}, options).at(0)), (Ints{2, 6}));
    return integers(x);
  };
  EXPECT_EQ(after(tensor_of(DType::f32, {2}, {1, 3})), (Ints{2, 6}));
  static const float constants[] = {1, 3};
  EXPECT_EQ(after({DType::f32, {2}, constants}), (Ints{1, 3}));
  float variables[] = {1, 3};
  EXPECT_EQ(after({DType::f32, {2}, variables}, {.write_borrowed = true}), (Ints{2, 6}));
}

}  // namespace
}  // namespace graft::test
