// The arithmetic of sharing out a model, which needs no second rank.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "train/parallel/piece.h"
#include "transform/parallel/stages.h"
#include "transform/parallel/timetable.h"

namespace graft::test {
namespace {

void check_timetable(int64_t stages, int64_t micro_batches, bool alternates) {
  Ints forward(stages), backward(stages);
  for (const auto [stage, micro_batch, is_backward] :
       timetable(stages, micro_batches, alternates)) {
    const Ints& before = is_backward && stage + 1 < stages ? backward : forward;
    const int64_t source = is_backward ? std::min(stage + 1, stages - 1) : stage - 1;
    ASSERT_LT(micro_batch, source < 0 ? micro_batches : before[source]);
    ASSERT_EQ(micro_batch, (is_backward ? backward : forward)[stage]++);
    ASSERT_TRUE(alternates ? forward[stage] - backward[stage] <= stages - stage
                           : !is_backward || forward[stage] == micro_batches);
  }
  EXPECT_EQ(backward, Ints(stages, micro_batches));
}

TEST(Timetable, HasEveryTurnAfterThoseThatItNeeds) {
  for (int64_t stages = 1; stages < 7; ++stages)
    for (int64_t micro_batches = 1; micro_batches < 10; ++micro_batches)
      for (const bool alternates : {false, true})
        check_timetable(stages, micro_batches, alternates);
}

TEST(Stages, AreBalancedAndAvoidWideCuts) {
  std::vector<Layer> layers(6, {.cost = 1000});
  EXPECT_EQ(balanced_cuts(layers, 3), (std::vector<size_t>{2, 4}));
  layers[0].cost = 5000;
  EXPECT_EQ(balanced_cuts(layers, 2), std::vector<size_t>{1});
  layers[1].bytes_in = 1000;
  EXPECT_EQ(balanced_cuts(layers, 2), std::vector<size_t>{2});
}

TEST(Pieces, MakeUpTheWhole) {
  Ints numbers(36);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Tensor all = tensor_of_integers(DType::i64, {3, 12}, numbers);
  EXPECT_EQ(integers(Piece{all.shape(), 1, 3, 1, 2, 0, 4}.taken_from(all)), (Ints{2, 3, 6, 7, 10}));
  for (const int64_t shards : {1, 4, 7, 50}) {
    const Tensor joined(all.dtype(), all.shape());
    std::memset(joined.data(), 0xff, joined.bytes());
    for (int64_t i = 0; i < 2 * shards; ++i) {
      const Piece piece{all.shape(), 1, 3, i % 2, 2, i / 2, shards};
      Piece::decoded(piece.encoded()).put_into(joined, piece.taken_from(all));
    }
    EXPECT_EQ(integers(joined), numbers);
  }
  EXPECT_THROW(Piece::decoded(Piece{all.shape(), 1, 5, 0, 2}.encoded()), Error);
}

}  // namespace
}  // namespace graft::test
