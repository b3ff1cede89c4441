// The solver behind selection, against trying everything.
#include "compile/select/puzzle.h"

#include <cmath>

#include "support.h"

namespace graft::test {
namespace {

enum class Web { chain, tree, any };
constexpr int forms = 4;

/// Task `i` writes tensor `i`. Conversions cost about as much as tasks, so that neither decides.
Puzzle random_puzzle(uint32_t seed, Web web, int tasks) {
  std::mt19937 random(seed);
  auto below = [&](int end) { return static_cast<int>(random() % end); };
  Puzzle puzzle;
  std::vector<int> trees;  // For each task, the tree that it is in.
  for (int task = 0; task < tasks; ++task) {
    Puzzle::Task& own = puzzle.tasks.emplace_back(Puzzle::Task{.writes = {task}});
    trees.push_back(task);
    for (int left = task == 0 ? 0 : web == Web::chain ? 1 : below(4); left > 0; --left) {
      const int tensor = web == Web::chain ? task - 1 : below(task);
      if (web == Web::tree && trees[tensor] == task) continue;
      std::ranges::replace(trees, int{trees[tensor]}, task);
      own.reads.push_back(tensor);
    }
    own.ways.resize(1 + below(3));
    for (Puzzle::Way& way : own.ways) {
      way = {1.0 + below(20), own.reads, {below(forms)}};
      for (int& form : way.takes) form = below(forms);
    }
  }
  std::vector<double> prices(size_t{forms} * forms * tasks);
  for (double& price : prices) price = 1 + below(40);
  puzzle.conversion = [prices](int tensor, int given, int taken) {
    return given == taken ? 0 : prices[(tensor * forms + given) * forms + taken];
  };
  return puzzle;
}

double cost_of(const Puzzle& puzzle, const std::vector<int>& picks) {
  std::vector<unsigned> made(picks.size());
  double total = 0;
  for (size_t task = 0; task < picks.size(); ++task) {
    const Puzzle::Way& way = puzzle.tasks[task].ways.at(picks[task]);
    total += way.cost;
    for (size_t i = 0; i < way.takes.size(); ++i) {
      const int tensor = puzzle.tasks[task].reads[i];
      if ((made[tensor] >> way.takes[i] & 1) != 0) continue;
      made[tensor] |= 1U << way.takes[i];
      total += puzzle.conversion(tensor, puzzle.tasks[tensor].ways[picks[tensor]].gives[0],
                                 way.takes[i]);
    }
  }
  return total;
}

double least_cost(const Puzzle& puzzle) {
  double least = HUGE_VAL;
  std::vector<int> picks(puzzle.tasks.size());
  for (size_t carry = 0; carry < picks.size();) {
    least = std::min(least, cost_of(puzzle, picks));
    for (carry = 0; carry < picks.size(); picks[carry++] = 0)
      if (++picks[carry] < std::ssize(puzzle.tasks[carry].ways)) break;
  }
  return least;
}

TEST(Puzzle, ChainsAndTreesAreSolvedExactly) {
  for (int seed = 0; seed < seed_count(200); ++seed)
    for (const Web web : {Web::chain, Web::tree}) {
      const Puzzle puzzle = random_puzzle(seed, web, 2 + seed % 10);
      ASSERT_EQ(cost_of(puzzle, solve(puzzle)), least_cost(puzzle)) << seed;
    }
}

TEST(Puzzle, SmallGraphsComeWithinFivePercent) {
  const int seeds = seed_count(300);
  int near = 0, exact = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    const Puzzle puzzle = random_puzzle(seed, Web::any, 6 + seed % 8);
    const double ratio = cost_of(puzzle, solve(puzzle)) / least_cost(puzzle);
    near += ratio <= 1.05 ? 1 : 0;
    exact += ratio == 1 ? 1 : 0;
  }
  RecordProperty("exact", exact);
  EXPECT_GE(100 * near, 99 * seeds);
}

/// With so many tasks, tables stay small, and the approximations come into play.
TEST(Puzzle, ManySmallGraphsTogetherComeWithinFivePercent) {
  constexpr int parts = 600, size = 10;
  Puzzle whole;
  std::vector<Puzzle> pieces;
  double least = 0;
  for (int part = 0; part < parts; ++part) {
    least += least_cost(pieces.emplace_back(random_puzzle(part, Web::any, size)));
    for (Puzzle::Task task : pieces.back().tasks) {
      for (auto* tensors : {&task.reads, &task.writes})
        for (int& tensor : *tensors) tensor += part * size;
      whole.tasks.push_back(task);
    }
  }
  whole.conversion = [&](int tensor, int given, int taken) {
    return pieces[tensor / size].conversion(tensor % size, given, taken);
  };
  EXPECT_LE(cost_of(whole, solve(whole)), 1.05 * least);
}

}  // namespace
}  // namespace graft::test
