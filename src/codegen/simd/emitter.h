// Writes the fused expressions of a region, a vector at a time.
#pragma once

#include <functional>
#include <string>

#include "codegen/expressions.h"
#include "codegen/simd/simd.h"
#include "codegen/source.h"

namespace graft::simd {

/// What the lanes of a vector stand for: lane `l` is the element at `variable + l`.
struct Lanes {
  Size variable;        ///< 0 if every lane is the same element.
  std::string count;    ///< A C expression: how many lanes are in use.
  bool aligned = true;  ///< Whether `variable` is always a multiple of the vector's width.
};

class Emitter final : public Expressions {
 public:
  Emitter(const Region& region, const Target& target, const Index& point);

  /// Runs `body` with other lanes.
  void across(Lanes lanes, const std::function<void()>& body);

  void store(Value output);
  /// The statements that take the anchor's `vector` through the rest of the spine, and store it.
  std::string epilogue(const Lanes& lanes, const std::string& vector);

  /// How many accesses have had to go lane by lane.
  int scattered() const { return scattered_; }
  /// Whether the epilogue, once written, is short enough to be unrolled.
  bool is_short() const { return region().nodes.size() <= 8 && scattered_ == 0; }

  /// Fills a template that defines `run($parameters)`, and adds the entry point.
  Recipe finish(std::string_view pattern, Holes holes, const Size& tasks,
                int64_t scratch_bytes = 0);

 private:
  enum class Spread { same, adjacent, scattered };

  Spread spread(const Size& offset) const;
  Size with_lane(const Size& size) const;
  std::string load(Value input, const Index& index) override;
  std::string number(DType dtype, const Size& size) override;
  std::string moved(Value value, const Index& index) override;
  std::string gathered(Value value, Index index) override;
  /// Loops over the lanes. `body` gets `index` for lane `l` alone.
  void each_lane(const Index& index, const std::function<void(const Index&)>& body);
  std::string lane_by_lane(Value value, const Index& index);

  int width_, workers_;
  Lanes lanes_{0, "1"};
  int scattered_ = 0;
};

}  // namespace graft::simd
