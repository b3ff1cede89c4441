// Ops that overwrite an operand.
#include "import/akg/call.h"
#include "import/akg/padding.h"
#include "import/akg/translators.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/paged.h"

namespace graft::akg {
namespace {

/// An operand, as the op's result.
Value returned(Call& call, const Slot& operand) { return call.line_up({&operand, 1})[0]; }

/// Overwrites the first operand with the second, which may have to stretch.
Slot overwrite(Call& call) {
  Desc target = call.slot(0).desc;
  const Slot both[] = {call.slot(0), call.slot(1)};
  const Values x = lined_up(both, target);
  const Value contents = x[1].type().count() == x[0].type().count() && x[1].rank() > x[0].rank()
                             ? x[1]
                             : broadcast(x[1], x[0].shape());
  const Slot fresh = masked_like(Slot::of_logical(target, cast(contents, target.dtype)), both);
  call.assign(0, fresh);
  return fresh;
}

Value assign(Call& call) {
  const Slot fresh = overwrite(call);
  return returned(call, call.result.shape == fresh.desc.shape ? fresh : call.slot(1));
}

Value assign_in_passing(Call& call) {
  overwrite(call);
  return returned(call, call.slot(2));
}

Value reshape_and_cache(Call& call) {
  for (const size_t i : {0, 1}) {
    const Value cache = call[2 + i];
    const Value written = paged_write(cache, cast(call[i], cache.dtype()), call[4]);
    call.assign(2 + i, Slot::of_stored(call.slot(2 + i).desc, written));
  }
  return call[0];  // The result is a placeholder.
}

}  // namespace

Translators assignment_ops() {
  static const Translator table[] = {
      {"Assign", {2}, View::logical, assign, converts},
      {"InplaceAssign", {3}, View::logical, assign_in_passing, converts},
      {"ReshapeAndCache", {5}, View::stored, reshape_and_cache},
  };
  return table;
}

}  // namespace graft::akg
