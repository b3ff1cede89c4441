// The links between simulated devices: memory that their processes share.
#pragma once

#include <cstddef>
#include <string>

#include "device.h"

/// Each rank has a mailbox. A collective goes in rounds: all post a piece, and then all read.
struct graft_group {
  graft_group(graft_device& device, const graft_membership& membership);
  graft_group(const graft_group&) = delete;
  graft_group& operator=(const graft_group&) = delete;
  ~graft_group();

  void start(graft_stream* stream, const graft_collective& work);

 private:
  struct Mailbox;

  void carry_out(const graft_collective& work, const std::byte* from, std::byte* to);
  void meet();
  void check_agreement() const;

  graft_device& device_;
  const std::string name_;
  const size_t size_, self_;
  Mailbox* boxes_ = nullptr;
};

namespace graft::simnpu {

void name_group(graft_device& device, void* name);
void takes_collective(graft_device& device, const graft_collective* work);

}  // namespace graft::simnpu
