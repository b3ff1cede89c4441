// Writes the fused expressions of a region, an element at a time.
#pragma once

#include <functional>
#include <string>

#include "codegen/expressions.h"
#include "codegen/simt/simt.h"
#include "codegen/source.h"

namespace graft::simt {

/// Neighbouring elements that one item takes. Where they are aligned, they move as one vector.
struct Runs {
  /// Run number `name` covers part of an axis of this length.
  Runs(const std::string& name, const Size& length, int64_t size)
      : size(size),
        count(ceil_div(length, size)),
        lane(size == 1 ? Size(0) : Size::index("l", size)),
        position(Size::index(name, count) * size + lane) {}

  int64_t size;
  Size count, lane, position;
};

class Emitter final : public Expressions {
 public:
  using Expressions::Expressions;

  /// Writes `body` in an unrolled loop over `l`. It must store those outputs in every lane.
  void each_in(const Runs& runs, const std::function<void()>& body, const Values& stored = {});
  /// Writes `body` for when none of the sizes is negative.
  void unless_negative(const std::vector<Size>& sizes, const std::function<void()>& body);
  /// The statements of a function that gives this element. The index broadcasts.
  std::string giving(Value value, const Index& index);

  void store(Value output);
  /// Takes the anchor's `element` through the rest of the spine, and stores it.
  void epilogue(const std::string& element);

  /// Fills a template that defines `Shared` and `run($parameters)`, and adds the entry point.
  Recipe finish(std::string_view pattern, Holes holes, const Size& groups, int64_t items,
                const Size& scratch_bytes = 0);

 private:
  std::string load(Value input, const Index& index) override;
  std::string number(DType dtype, const Size& size) override;
  std::string run_type(Value x) const;
  /// Only if the lanes' elements lie side by side, and are aligned as a vector.
  std::optional<Address> start_of_run(Value x, const Index& index) const;

  int64_t run_ = 1;  ///< Of the loop that is being written.
  Values held_;      ///< The outputs that it stores as vectors, at its end.
};

/// A kernel whose items each compute a run of a tensor, on their own.
struct Each {
  Each(const Type& walked, const Target& target);
  Recipe finish(Emitter& out, const std::function<void()>& body) const;

  Runs runs;
  Index point;
  int64_t items;
};

/// The least power of two that covers `size`, but at most `most`.
int64_t covering(const Size& size, int64_t most);

}  // namespace graft::simt
