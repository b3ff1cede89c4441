// Conform's table and its tolerances. tests/python/test_conform.py has it judge whole plugins.
#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "inspect/conform/compare.h"
#include "inspect/conform/oracle.h"
#include "inspect/conform/table.h"
#include "ops/custom.h"

namespace graft::conform {
namespace {

TEST(Conform, EveryOpHasCasesOfItsOwn) {
  std::set<const Op*> tested;
  for (const Row& row : op_table()) {
    const Sample sample({row.expression, row.types[0], row.sizes[0]});
    std::vector<const Op*> ops;
    for (const Node& node : sample.graph.nodes())
      if (!node.is(Op::Kind::leaf)) ops.push_back(node.op);
    if (ops.size() == 1) tested.insert(ops[0]);
  }
  for (const Op* op : all_ops())
    EXPECT_TRUE(op->kind == Op::Kind::leaf || op->is_tailored || tested.contains(op) ||
                is_custom(*op))
        << "add a row for " << op->name << " to src/inspect/conform/table.cpp";
}

TEST(Conform, EveryRowComputesSomethingInEachTypeAndSize) {
  std::set<std::string> names;
  for (const Row& row : op_table()) {
    EXPECT_TRUE(names.insert(row.name).second) << row.name;
    for (const DType dtype : row.types)
      for (const Ints& sizes : row.sizes) {
        const Sample sample({row.expression, dtype, sizes});
        EXPECT_NE(sample.offered(true).outputs.size(), 0);
        EXPECT_NE(sample.graph.outputs.at(0).value.type().count(), 0) << sample.str();
      }
  }
}

// The intervals are derived, and a mistake there could quietly let anything through.
TEST(Conform, NoRowToleratesASmallError) {
  for (const Row& row : op_table())
    for (const DType dtype : row.types) {
      if (!is_float(dtype)) continue;
      const Sample sample({row.expression, dtype, row.sizes[0]});
      Tensors results = reference_results(sample.primitives, sample.operands);
      EXPECT_EQ(compare(sample, results).detail, "") << sample.str();
      if (!is_float(results[0].dtype())) continue;

      const double error = 1 + (is_half(dtype) || is_half(results[0].dtype()) ? 0.25 : 2e-4);
      std::vector<double> numbers = elements<double>(results[0]);
      for (double& number : numbers) number *= error;
      results[0] = tensor_of(results[0].dtype(), results[0].shape(), numbers);
      EXPECT_EQ(compare(sample, results).result, Verdict::Result::failed) << sample.str();
    }
}

TEST(Conform, AFailureShowsTheInputsOfTheWorstElement) {
  const Sample sample({"matmul(T[3,2], T[2,5])", DType::f32});
  const Tensors results = reference_results(sample.primitives, sample.operands);
  static_cast<float*>(results[0].data())[0] += 0.01;
  static_cast<float*>(results[0].data())[8] = NAN;
  const std::string detail = compare(sample, results).detail;
  for (const char* part : {"2 of the 15 elements", "worst is at [1,3]", "input 0:  [1,0] = ",
                           ", [1,1] = ", "input 1:  [0,3] = ", ", [1,3] = ", "device:   nan"})
    EXPECT_NE(detail.find(part), std::string::npos) << part << " is not in: " << detail;
}

}  // namespace
}  // namespace graft::conform
