// Collectives by NCCL.
#include <cstring>

#include "device.h"

struct graft_group {
  graft::cuda::Handle communicator;
  int ranks;
};

namespace graft::cuda {
namespace {

constexpr int none = -1;
/// By graft_dtype, and by graft_reduction.
constexpr struct {
  int type;
  size_t bytes;
} elements[] = {{none, 1},       {ncclInt8, 1},    {none, 2},         {ncclInt32, 4},
                {ncclInt64, 8},  {ncclUint8, 1},   {none, 2},         {ncclUint32, 4},
                {ncclUint64, 8}, {ncclFloat16, 2}, {ncclBfloat16, 2}, {ncclFloat32, 4},
                {ncclFloat64, 8}};
constexpr int reductions[] = {ncclSum, ncclMax, ncclMin, ncclProd};

graft_status reported(int error) {
  if (error == 0) return GRAFT_OK;
  return host->fail(
      GRAFT_FAILED,
      "NCCL gave the error %d: run with NCCL_DEBUG=WARN, or set cuda.collectives=host", error);
}

graft_status takes(graft_device* device, const graft_collective* c) {
  if (!device->uses_nccl) return host->fail(GRAFT_REFUSED, "cuda.collectives is host");
  if (!nccl().problem.empty()) return host->fail(GRAFT_REFUSED, "%s", nccl().problem.c_str());
  const bool reduces =
      c->kind == GRAFT_ALL_REDUCE || c->kind == GRAFT_REDUCE || c->kind == GRAFT_REDUCE_SCATTER;
  if (c->kind > GRAFT_RECEIVE || c->dtype >= std::size(elements) ||
      (reduces && elements[c->dtype].type == none))
    return host->fail(GRAFT_REFUSED, "NCCL does not have it for this type");
  return GRAFT_OK;
}

graft_status name_group(graft_device* /*device*/, void* name) {
  return reported(nccl().ncclGetUniqueId(static_cast<UniqueId*>(name)));
}

graft_status join(graft_device* /*device*/, const graft_membership* members, graft_group** joined) {
  UniqueId id;
  std::memcpy(&id, members->name, sizeof id);
  graft_group group{nullptr, static_cast<int>(members->rank_count)};
  const int error = nccl().ncclCommInitRank(&group.communicator, group.ranks, id,
                                            static_cast<int>(members->self));
  if (error == 0) *joined = new graft_group(group);
  return reported(error);
}

void leave(graft_device* /*device*/, graft_group* group) {
  nccl().ncclCommDestroy(group->communicator);
  delete group;
}

int start(const graft_group& group, Handle stream, const graft_collective& c) {
  const Nccl& calls = nccl();
  Handle among = group.communicator;
  char *from = pointer(c.from), *to = pointer(c.to);
  const int type = elements[c.dtype].type, reduction = reductions[c.reduction],
            root = static_cast<int>(c.root);
  const size_t bytes = c.count * elements[c.dtype].bytes;
  switch (c.kind) {
    case GRAFT_BROADCAST:
      return calls.ncclBroadcast(from, to, bytes, ncclUint8, root, among, stream);
    case GRAFT_ALL_REDUCE:
      return calls.ncclAllReduce(from, to, c.count, type, reduction, among, stream);
    case GRAFT_REDUCE:
      return calls.ncclReduce(from, to, c.count, type, reduction, root, among, stream);
    case GRAFT_ALL_GATHER:
      return calls.ncclAllGather(from, to, bytes, ncclUint8, among, stream);
    case GRAFT_REDUCE_SCATTER:
      return calls.ncclReduceScatter(from, to, c.count, type, reduction, among, stream);
    case GRAFT_SEND:
      return calls.ncclSend(from, bytes, ncclUint8, root, among, stream);
    case GRAFT_RECEIVE:
      return calls.ncclRecv(to, bytes, ncclUint8, root, among, stream);
    case GRAFT_ALL_TO_ALL:
      break;
  }
  int error = calls.ncclGroupStart();
  for (int peer = 0; peer < group.ranks && error == 0; ++peer, from += bytes, to += bytes) {
    error = calls.ncclSend(from, bytes, ncclUint8, peer, among, stream);
    if (error == 0) error = calls.ncclRecv(to, bytes, ncclUint8, peer, among, stream);
  }
  const int ending = calls.ncclGroupEnd();
  return error != 0 ? error : ending;
}

graft_status collective(graft_device* /*device*/, graft_group* group, graft_stream* stream,
                        const graft_collective* c) {
  const graft_status status = stream->flush();
  return status != GRAFT_OK ? status : reported(start(*group, stream->handle, *c));
}

}  // namespace

void add_collectives(graft_plugin& plugin) {
  plugin.name_group = name_group;
  plugin.join_group = join;
  plugin.leave_group = leave;
  plugin.collective = collective;
  plugin.takes_collective = takes;
}

}  // namespace graft::cuda
