// cuBLASLt in plain loops, and NCCL through files.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>

#include "model.h"

using namespace graft::cuda;

namespace nvidia {
namespace {

/// How one type's elements are read and written.
struct Element {
  size_t bytes;
  long double (*read)(const char*);
  void (*write)(char*, long double);
};

template <class T>
constexpr Element element = {sizeof(T),
                             [](const char* from) {
                               T x;
                               return std::memcpy(&x, from, sizeof x), static_cast<long double>(x);
                             },
                             [](char* to, long double number) {
                               const T x = static_cast<T>(number);
                               std::memcpy(to, &x, sizeof x);
                             }};

struct Brain {
  Brain() = default;
  explicit Brain(long double x) {
    const auto all = std::bit_cast<uint32_t>(static_cast<float>(x));
    bits = x != x ? 0x7fc0 : (all + 0x7fff + (all >> 16 & 1)) >> 16;
  }
  explicit operator long double() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
  uint16_t bits;
};

struct Half {
  Half() = default;
  explicit Half(long double x) {
    const int exponent = std::clamp(std::ilogb(x), -14, 16);
    const long double steps = std::nearbyint(std::ldexp(std::abs(x), 10 - exponent));
    bits = x != x ? 0x7e00
                  : (std::signbit(x) ? 0x8000 : 0) | static_cast<int>(std::min<long double>(
                                                         (exponent + 14) * 1024 + steps, 0x7c00));
  }
  explicit operator long double() const {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const long double size = exponent == 31 ? (fraction != 0 ? NAN : INFINITY)
                                            : std::ldexp(fraction + (exponent > 0 ? 1024 : 0),
                                                         std::max(exponent, 1) - 25);
    return bits >= 0x8000 ? -size : size;
  }
  uint16_t bits;
};

struct Matrix {
  Element type;
  uint64_t rows, columns;
  int64_t leading, stride = 0;
  int32_t batches = 1;

  size_t at(int64_t batch, uint64_t row, uint64_t column) const {
    return (batch * stride + column * leading + row) * type.bytes;
  }
  size_t bytes() const { return at(batches - 1, rows, columns - 1); }
};

struct Communicator {
  std::string name;
  int ranks, self;
  std::map<int, int> sent, received;  ///< By peer.

  std::string file(int from, int to, int number) const {
    return name + "-" + std::to_string(from) + "-" + std::to_string(to) + "-" +
           std::to_string(number);
  }
  std::string next_to(int peer) { return file(self, peer, sent[peer]++); }
  std::string next_from(int peer) { return file(peer, self, received[peer]++); }
};

Communicator& communicator_of(Handle handle) { return *static_cast<Communicator*>(handle); }

const Element& nccl_element(int type) {
  static const std::map<int, Element> elements = {
      {ncclInt8, element<int8_t>},   {ncclUint8, element<uint8_t>},
      {ncclInt32, element<int32_t>}, {ncclUint32, element<uint32_t>},
      {ncclInt64, element<int64_t>}, {ncclUint64, element<uint64_t>},
      {ncclFloat16, element<Half>},  {ncclBfloat16, element<Brain>},
      {ncclFloat32, element<float>}, {ncclFloat64, element<double>}};
  return elements.at(type);
}

std::string receive(size_t bytes, int peer, Handle among) {
  const std::string path = communicator_of(among).next_from(peer);
  while (!std::filesystem::exists(path)) usleep(200);
  require(std::filesystem::file_size(path) == bytes, "ranks disagree on a size");
  std::string data(bytes, '\0');
  std::ifstream(path, std::ios::binary).read(data.data(), static_cast<std::streamsize>(bytes));
  std::filesystem::remove(path);
  return data;
}

int deliver(void* to, const std::string& data, Handle stream) {
  const Call call;
  check_on_device(to, data.size());
  stream_of(stream).add(
      {[=] { data.copy(static_cast<char*>(to), data.size()); }, {std::bit_cast<Address>(to)}});
  return 0;
}

/// Combines what every rank has sent.
int combine(void* to, size_t count, int type, int reduction, Handle among, Handle stream) {
  const Element& element = nccl_element(type);
  std::string total = receive(count * element.bytes, 0, among);
  for (int peer = 1; peer < communicator_of(among).ranks; ++peer) {
    const std::string part = receive(total.size(), peer, among);
    for (size_t at = 0; at < total.size(); at += element.bytes) {
      const long double a = element.read(&total[at]), b = element.read(&part[at]);
      element.write(&total[at], reduction == ncclSum    ? a + b
                                : reduction == ncclProd ? a * b
                                : reduction == ncclMax  ? std::max(a, b)
                                                        : std::min(a, b));
    }
  }
  return deliver(to, total, stream);
}

/// Each rank's part starts `step` elements after the one before.
void send_to_all(const void* from, size_t count, size_t step, int type, Handle among,
                 Handle stream) {
  for (int peer = 0; peer < communicator_of(among).ranks; ++peer)
    ncclSend(static_cast<const char*>(from) + peer * step * nccl_element(type).bytes, count, type,
             peer, among, stream);
}

}  // namespace
}  // namespace nvidia

using namespace nvidia;

int cublasLtCreate(Handle* library) { return Call(), *library = new int, 0; }
int cublasLtDestroy(Handle library) { return Call(), delete static_cast<int*>(library), 0; }
int cublasLtMatmulDescCreate(Handle* how, int sums, int scales) {
  require(sums == CUBLAS_COMPUTE_32F && scales == CUDA_R_32F, "the double only sums in f32");
  return *how = new int, 0;
}
int cublasLtMatmulDescDestroy(Handle how) { return delete static_cast<int*>(how), 0; }
int cublasLtMatrixLayoutCreate(Handle* layout, int type, uint64_t rows, uint64_t columns,
                               int64_t leading) {
  require(rows > 0 && columns > 0 && leading >= static_cast<int64_t>(rows),
          "a matrix has a bad shape");
  *layout = new Matrix{type == CUDA_R_32F   ? element<float>
                       : type == CUDA_R_16F ? element<Half>
                                            : element<Brain>,
                       rows, columns, leading};
  return 0;
}
int cublasLtMatrixLayoutSetAttribute(Handle layout, int name, const void* value, size_t bytes) {
  Matrix& matrix = *static_cast<Matrix*>(layout);
  const bool is_count = name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT;
  require(bytes == (is_count ? 4 : 8), "an attribute has the wrong size");
  return std::memcpy(is_count ? static_cast<void*>(&matrix.batches) : &matrix.stride, value, bytes),
         0;
}
int cublasLtMatrixLayoutDestroy(Handle layout) { return delete static_cast<Matrix*>(layout), 0; }

// A preference, and the algorithm chosen by it, hold only the ways in which a split sum may end.
int cublasLtMatmulPreferenceCreate(Handle* wishes) { return *wishes = new uint32_t(~0U), 0; }
int cublasLtMatmulPreferenceSetAttribute(Handle wishes, int name, const void* value, size_t bytes) {
  require(bytes == (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES ? 8 : 4),
          "an attribute has the wrong size");
  if (name == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) std::memcpy(wishes, value, bytes);
  return 0;
}
int cublasLtMatmulPreferenceDestroy(Handle wishes) {
  return delete static_cast<uint32_t*>(wishes), 0;
}
int cublasLtMatmulAlgoGetHeuristic(Handle /*library*/, Handle /*how*/, Handle /*left*/,
                                   Handle /*right*/, Handle /*added*/, Handle /*result*/,
                                   Handle wishes, int /*wanted*/, void* choices, int* found) {
  std::memcpy(choices, wishes, sizeof(uint32_t));
  return *found = 1, 0;
}

int cublasLtMatmul(Handle /*library*/, Handle /*how*/, const void* alpha, const void* left,
                   Handle left_layout, const void* right, Handle right_layout, const void* beta,
                   const void* /*added*/, Handle /*added_layout*/, void* result,
                   Handle result_layout, const void* algorithm, void* workspace,
                   size_t workspace_bytes, Handle stream) {
  const Call call;
  const Matrix a = *static_cast<Matrix*>(left_layout), b = *static_cast<Matrix*>(right_layout),
               d = *static_cast<Matrix*>(result_layout);
  require(a.columns == b.rows && d.rows == a.rows && d.columns == b.columns, "matrices do not fit");
  require(*static_cast<const float*>(alpha) == 1 && *static_cast<const float*>(beta) == 0,
          "the double does not scale");
  require(algorithm != nullptr &&
              *static_cast<const uint32_t*>(algorithm) == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,
          "the parts of a sum may be rounded to the result's type");
  require(std::bit_cast<Address>(workspace) % 256 == 0, "a workspace is not aligned");
  check_on_device(left, a.bytes()), check_on_device(right, b.bytes());
  check_on_device(result, d.bytes()), check_on_device(workspace, workspace_bytes);
  const auto multiply = [=] {
    for (int64_t batch = 0; batch < d.batches; ++batch)
      for (uint64_t i = 0; i < d.rows * d.columns; ++i) {
        const uint64_t row = i % d.rows, column = i / d.rows;
        float sum = 0;
        for (uint64_t k = 0; k < a.columns; ++k)
          sum += static_cast<float>(
              a.type.read(static_cast<const char*>(left) + a.at(batch, row, k)) *
              b.type.read(static_cast<const char*>(right) + b.at(batch, k, column)));
        d.type.write(static_cast<char*>(result) + d.at(batch, row, column), sum);
      }
  };
  note("cublasLtMatmul");
  return stream_of(stream).add(
             {multiply,
              {std::bit_cast<Address>(left), std::bit_cast<Address>(right),
               std::bit_cast<Address>(result), std::bit_cast<Address>(workspace)}}),
         0;
}

int ncclGetUniqueId(UniqueId* id) {
  static std::atomic<int> made = 0;
  *id = {};
  const std::string name = "nccl-" + std::to_string(getpid()) + "-" + std::to_string(made++);
  return (std::filesystem::temp_directory_path() / name)
             .string()
             .copy(id->bytes, sizeof id->bytes - 1),
         0;
}
int ncclCommInitRank(Handle* among, int ranks, UniqueId id, int self) {
  return Call(), *among = new Communicator{id.bytes, ranks, self}, 0;
}
int ncclCommDestroy(Handle among) { return delete &communicator_of(among), 0; }
int ncclGroupStart() { return 0; }
int ncclGroupEnd() { return 0; }

int ncclSend(const void* from, size_t count, int type, int peer, Handle among, Handle stream) {
  const Call call;
  const size_t bytes = count * nccl_element(type).bytes;
  check_on_device(from, bytes);
  stream_of(stream).advance();
  const std::string path = communicator_of(among).next_to(peer);
  std::ofstream(path + ".part", std::ios::binary)
      .write(static_cast<const char*>(from), static_cast<std::streamsize>(bytes));
  return std::filesystem::rename(path + ".part", path), note("ncclSend"), 0;
}
int ncclRecv(void* to, size_t count, int type, int peer, Handle among, Handle stream) {
  return deliver(to, receive(count * nccl_element(type).bytes, peer, among), stream);
}
int ncclBroadcast(const void* from, void* to, size_t count, int type, int root, Handle among,
                  Handle stream) {
  if (communicator_of(among).self == root) send_to_all(from, count, 0, type, among, stream);
  return ncclRecv(to, count, type, root, among, stream);
}
int ncclAllReduce(const void* from, void* to, size_t count, int type, int reduction, Handle among,
                  Handle stream) {
  return send_to_all(from, count, 0, type, among, stream),
         combine(to, count, type, reduction, among, stream);
}
int ncclReduce(const void* from, void* to, size_t count, int type, int reduction, int root,
               Handle among, Handle stream) {
  ncclSend(from, count, type, root, among, stream);
  return communicator_of(among).self == root ? combine(to, count, type, reduction, among, stream)
                                             : 0;
}
int ncclReduceScatter(const void* from, void* to, size_t count, int type, int reduction,
                      Handle among, Handle stream) {
  return send_to_all(from, count, count, type, among, stream),
         combine(to, count, type, reduction, among, stream);
}
int ncclAllGather(const void* from, void* to, size_t count, int type, Handle among, Handle stream) {
  send_to_all(from, count, 0, type, among, stream);
  for (int peer = 0; peer < communicator_of(among).ranks; ++peer)
    ncclRecv(static_cast<char*>(to) + peer * count * nccl_element(type).bytes, count, type, peer,
             among, stream);
  return 0;
}
