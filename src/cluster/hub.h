// Rank 0's end of the rendezvous. It gathers the ranks, stores what they leave for each other, and
// tells them all who is missing. No tensor passes through it.
//
//     a rank says             the hub answers
//     hello                   welcome, once all are there; or stranger, to another run
//     set, get                value, once it is there
//     beat, with its state    news
//     failure                 failure, to all: only the first counts
//     bye
#pragma once

#include "cluster/seat.h"

namespace graft {

/// What a rank is doing, as its heartbeat tells.
enum class Doing { own_work, waiting, excused_work };

/// Listens, and serves on a thread of its own for the rest of the process.
void start_hub(const Seat& seat);

}  // namespace graft
