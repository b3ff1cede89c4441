#include "cluster/transport.h"

#include "base/error.h"

#ifdef GRAFT_HAS_GLOO

#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/broadcast.h>
#include <gloo/reduce.h>
#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>
#include <gloo/types.h>

#include <cstring>

#include "base/hash.h"

namespace graft {
namespace {

using Kind = Exchange::Kind;
using Mesh = std::shared_ptr<gloo::Context>;

/// The job keeps the time, since only it knows whether a slow rank is excused.
constexpr std::chrono::hours never(24 * 20);

class Store final : public gloo::rendezvous::Store {
 public:
  Store(Rendezvous& rendezvous, const Ints& ranks)
      : rendezvous_(rendezvous), prefix_(digest(join(ranks)) + "/") {}

  void set(const std::string& key, const std::vector<char>& data) override {
    rendezvous_.set(prefix_ + key, {data.data(), data.size()});
  }
  std::vector<char> get(const std::string& key) override {
    const std::string bytes = rendezvous_.get(prefix_ + key);
    return {bytes.begin(), bytes.end()};
  }
  using gloo::rendezvous::Store::wait;
  void wait(const std::vector<std::string>& /*keys*/) override {}  // `get` does.

 private:
  Rendezvous& rendezvous_;
  const std::string prefix_;
};

/// Gloo only needs to know how wide an element is.
template <class Element, class Options>
void fill(Options& options, const Exchange& exchange, void* from, void* to, size_t in, size_t out) {
  if (in > 0) options.setInput(static_cast<Element*>(from), in * exchange.count);
  options.setOutput(static_cast<Element*>(to), out * exchange.count);
  if constexpr (requires { options.setRoot(0); }) options.setRoot(static_cast<int>(exchange.root));
  if constexpr (requires { typename Options::Func; })
    options.setReduceFunction([&](void* c, const void* a, const void* b, size_t count) {
      combine(exchange.reduction, exchange.dtype, c, a, b, count);
    });
}

/// `in` and `out` count the parts of each buffer.
template <class Options>
void run(void (*collective)(Options&), const Mesh& mesh, const Exchange& exchange, void* from,
         void* to, size_t in, size_t out) {
  using Plain = std::remove_const_t<Options>;
  Plain options(mesh);
  const size_t width = element_bytes(exchange.dtype);
  (width == 1   ? fill<uint8_t, Plain>
   : width == 2 ? fill<uint16_t, Plain>
   : width == 4 ? fill<uint32_t, Plain>
                : fill<uint64_t, Plain>)(options, exchange, from, to, in, out);
  collective(options);
}

void pass(const Mesh& mesh, const Exchange& exchange, void* bytes) {
  const auto buffer = mesh->createUnboundBuffer(bytes, exchange.bytes());
  const int peer = static_cast<int>(exchange.root);
  const uint64_t slot = gloo::Slot::build(0x7f, 0);  // Gloo's own prefixes are far lower.
  exchange.kind == Kind::send ? buffer->send(peer, slot) : buffer->recv(peer, slot);
  exchange.kind == Kind::send ? buffer->waitSend() : buffer->waitRecv();
}

}  // namespace

struct Transport::Meshes {
  Rendezvous& rendezvous;
  std::shared_ptr<gloo::transport::Device> device;
  std::map<Ints, Mesh> by_group;
  std::vector<char> parts;  ///< Of a reduce-scatter.

  const Mesh& of(const Exchange& exchange) {
    Mesh& mesh = by_group[exchange.ranks];
    if (mesh) return mesh;
    if (!device) device = gloo::transport::tcp::CreateDevice(rendezvous.address().c_str());
    const auto fresh =
        std::make_shared<gloo::rendezvous::Context>(exchange.self, exchange.ranks.size());
    fresh->setTimeout(never);
    Store store(rendezvous, exchange.ranks);
    fresh->connectFullMesh(store, device);
    return mesh = fresh;
  }
};

Transport::Transport(Rendezvous& rendezvous) : meshes_(new Meshes{rendezvous}) {}

void Transport::check_present() {}

void Transport::carry_out(const Exchange& exchange, const void* source, void* to) {
  const Mesh& mesh = meshes_->of(exchange);
  void* from = const_cast<void*>(source);
  const size_t size = exchange.ranks.size(), bytes = exchange.bytes();
  switch (exchange.kind) {
    case Kind::broadcast:
      return run(gloo::broadcast, mesh, exchange, from, to, exchange.self == exchange.root ? 1 : 0,
                 1);
    case Kind::all_reduce:
      return run(gloo::allreduce, mesh, exchange, from, to, 1, 1);
    case Kind::reduce:
      return run(gloo::reduce, mesh, exchange, from, to, 1, 1);
    case Kind::all_gather:
      return run(gloo::allgather, mesh, exchange, from, to, 1, size);
    case Kind::all_to_all:
      return run(gloo::alltoall, mesh, exchange, from, to, size, size);
    case Kind::send:
      return pass(mesh, exchange, from);
    case Kind::receive:
      return pass(mesh, exchange, to);
    case Kind::barrier:
      return;
    case Kind::reduce_scatter:
      break;
  }
  // Gloo has none. This sends no more than a ring would, in pieces, so that it needs little room.
  const size_t piece = std::max<size_t>((size_t{4} << 20) / size / alignment, 1) * alignment;
  meshes_->parts.resize(2 * size * std::min(piece, bytes));
  for (size_t done = 0; done < bytes; done += piece) {
    const size_t length = std::min(piece, bytes - done);
    char *out = meshes_->parts.data(), *in = out + size * length,
         *sum = static_cast<char*>(to) + done;
    for (size_t i = 0; i < size; ++i)
      std::memcpy(out + i * length, static_cast<char*>(from) + i * bytes + done, length);
    Exchange part = exchange;
    part.count = static_cast<int64_t>(length / element_bytes(part.dtype));
    run(gloo::alltoall, mesh, part, out, in, size, size);
    for (size_t i = 1; i < size; ++i)
      combine(part.reduction, part.dtype, sum, i == 1 ? in : sum, in + i * length, part.count);
  }
}

#else

namespace graft {

struct Transport::Meshes {};

Transport::Transport(Rendezvous& /*rendezvous*/) { check_present(); }

void Transport::check_present() {
  throw failure("this graft was built without Gloo, which a job of several ranks needs")
      .remedy("install libgloo-dev, and build it again");
}

void Transport::carry_out(const Exchange& /*exchange*/, const void* /*from*/, void* /*to*/) {
  check_present();
}

#endif

Transport::~Transport() = default;

}  // namespace graft
