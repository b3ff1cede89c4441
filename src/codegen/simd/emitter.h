// Writes the fused expressions of a region, a vector at a time. Movement becomes index arithmetic.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "codegen/indexing.h"
#include "codegen/simd/code.h"
#include "codegen/simd/simd.h"
#include "codegen/source.h"

namespace graft::simd {

/// What the lanes of a vector stand for: lane `l` is the element at `variable + l`.
struct Lanes {
  Size variable;        ///< 0 if every lane is the same element.
  std::string count;    ///< A C expression: how many lanes are in use.
  bool aligned = true;  ///< Whether `variable` is always a multiple of the vector's width.
};

class Emitter : public Code {
 public:
  /// `point` is the index in the region's domain, in terms of the kernel's loop variables.
  Emitter(const Region& region, const Target& target, const Index& point);

  /// Runs `body` with other lanes.
  void across(Lanes lanes, const std::function<void()>& body);

  /// The name of a vector that holds `value` at `index`.
  std::string at(Value value, const Index& index);
  /// The same for a value of the spine, at its own index.
  std::string at(Value value) { return at(value, index_of(value)); }
  const Index& index_of(Value spine) const { return indices_.at(spine->id); }
  /// Says what the template has computed for a value of the spine.
  void define(Value spine, const std::string& vector);
  void store(Value output);
  /// The statements that take the anchor's `vector` through the rest of the spine, and store it.
  std::string epilogue(const Lanes& lanes, const std::string& vector);

  /// Where an operand is, if it is an input or a view of one.
  Address address(Value value, const Index& index) const;
  std::string pointer(const Address& address);
  /// Lane 0 of `vector` as a safe position on an axis. A bad one is reported as `node`'s.
  Size checked(const Node& node, const std::string& vector, const Size& length);

  /// How many accesses have had to go lane by lane.
  int scattered() const { return scattered_; }
  /// Whether the epilogue, once written, is short enough to be unrolled.
  bool is_short() const { return region_.nodes.size() <= 8 && scattered_ == 0; }

  /// Fills a template that defines `run($parameters)`, and adds the entry point.
  Kernel finish(std::string_view pattern, Holes holes, const Size& tasks,
                int64_t scratch_bytes = 0);

 private:
  enum class Spread { same, adjacent, scattered };

  Spread spread(const Size& offset) const;
  Size with_lane(const Size& size) const;
  std::string buffer(Value value) const;
  bool is_rounded(Value half) const;
  /// No element is written twice, so tasks may do their shares of this at any time.
  void clear_padding(Value output);
  std::string compute(Value value, const Index& index);
  std::string load(Value input, const Index& index);
  std::string number(DType dtype, const Size& size);
  std::string moved(Value value, const Index& index);
  std::string gathered(Value value, Index index);
  /// Loops over the lanes. `body` gets `index` for lane `l` alone.
  void each_lane(const Index& index, const std::function<void(const Index&)>& body);
  std::string lane_by_lane(Value value, const Index& index);

  const Region& region_;
  int width_, workers_;
  Lanes lanes_{0, "1"};
  std::map<int, Index> indices_;
  std::vector<const Node*> checked_;
  int scattered_ = 0;
};

}  // namespace graft::simd
