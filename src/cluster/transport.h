// Moving bytes between ranks, by Gloo.
#pragma once

#include <memory>

#include "cluster/exchange.h"
#include "cluster/rendezvous.h"

namespace graft {

/// For one thread. A call blocks until it is done, or a connection breaks.
class Transport {
 public:
  explicit Transport(Rendezvous& rendezvous);
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  ~Transport();

  /// Throws if graft was built without Gloo.
  static void check_present();

  /// The ranks of a group connect when they first exchange anything.
  void carry_out(const Exchange& exchange, const void* from, void* to);

 private:
  struct Meshes;
  std::unique_ptr<Meshes> meshes_;
};

}  // namespace graft
