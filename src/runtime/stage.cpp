#include "runtime/stage.h"

#include <algorithm>

#include "base/error.h"

namespace graft {
namespace {

Trace attempt(const Model& model, const std::shared_ptr<const Entry>& entry, const Frame& frame,
              bool symbolic) {
  const Arrival arrival(*entry, frame);
  const auto symbols = std::make_shared<Symbols>();
  Shape spelled;
  for (const int64_t hint : arrival.symbols) {
    spelled.push_back(symbols->fresh(hint));
    if (!symbolic) symbols->specialise(spelled.back());
  }
  const auto respell = [&] {
    const Shape before = spelled;
    for (Size& size : spelled) size = symbols->simplified(size);
    return spelled != before;
  };
  // Once guards have equated some symbols, a fresh start spells equal sizes alike.
  for (;;) {
    Trace result{{arrival.form, symbols, entry}, Graph(symbols)};
    State state = enter(*entry, frame, spelled, result.graph, result.stage.inputs);
    if (respell()) continue;
    const std::optional<Pause> pause = model.translate(result.graph, std::move(state));
    if (respell()) continue;
    if (pause) result.stage.exit.emplace(result.graph, result.stage.inputs, *pause);
    return result;
  }
}

}  // namespace

bool Stage::admits(const Arrival& arrival) const {
  return arrival.form == form && std::ranges::all_of(symbols->guards(), [&](const Guard& guard) {
           return guard.holds(arrival.symbols);
         });
}

Trace trace(const Model& model, const std::shared_ptr<const Entry>& entry, const Frame& frame,
            bool sizes_may_vary) {
  try {
    return attempt(model, entry, frame, sizes_may_vary);
  } catch (const Error&) {
    // With plain numbers, what was too hard for the algebra works, and a real error reads better.
    return attempt(model, entry, frame, false);
  }
}

}  // namespace graft
