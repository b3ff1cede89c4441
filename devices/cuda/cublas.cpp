// The `library` provider: matmul by cuBLASLt, summed in f32.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <numeric>

#include "device.h"

namespace graft::cuda {
namespace {

constexpr uint64_t workspace_bytes = 4 << 20, workspace_alignment = 256;

/// `batches` row-major products of [rows, depth] by [depth, columns].
struct Product {
  uint64_t type, batches, rows, depth, columns, left, right, result, workspace;
};

int64_t leading_count(const graft_value& x, size_t rest) {
  return std::accumulate(x.shape, x.shape + x.rank - rest, int64_t{1}, std::multiplies());
}

graft_status supports(graft_device* /*device*/, const graft_region* region, graft_terms* terms) {
  const graft_node& node = *region->nodes[0];
  if (std::strcmp(node.op, "matmul") != 0) return host->fail(GRAFT_REFUSED, "it has only matmul");
  const graft_value &a = *node.operands[0], &b = *node.operands[1];
  if (a.dtype != GRAFT_F32 && a.dtype != GRAFT_F16 && a.dtype != GRAFT_BF16)
    return host->fail(GRAFT_REFUSED, "it has only f32, f16 and bf16");
  // Two sizes that vary are equal, since a size of 1 is never left to vary where it broadcasts.
  if (b.rank != 2 && !std::equal(a.shape, a.shape + a.rank - 2, b.shape, b.shape + b.rank - 2))
    return host->fail(GRAFT_REFUSED, "it does not broadcast batches");
  // In f32, generated kernels gain more from fusion than they lose. They use no tensor cores.
  terms->cost = a.dtype == GRAFT_F32 ? 2 : 0.5;
  return GRAFT_OK;
}

/// A `cublasLtMatmulHeuristicResult_t`, which starts with its algorithm.
using Choice = std::array<uint64_t, 12>;

/// Left to itself, cuBLASLt may split the depth, and round each share to the result's type.
int choose(Handle library, Handle how, const Handle* layouts, Choice& choice) {
  const Cublas& calls = cublas();
  Handle wishes = nullptr;
  int error = calls.cublasLtMatmulPreferenceCreate(&wishes), found = 0;
  if (error != 0) return error;
  const auto wish = [&](int name, auto value) {
    if (error == 0)
      error = calls.cublasLtMatmulPreferenceSetAttribute(wishes, name, &value, sizeof value);
  };
  wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes);
  wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
       uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  for (const int name :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
    wish(name, uint32_t{GRAFT_ALIGNMENT});
  if (error == 0)
    error = calls.cublasLtMatmulAlgoGetHeuristic(library, how, layouts[0], layouts[1], layouts[2],
                                                 layouts[2], wishes, 1, choice.data(), &found);
  calls.cublasLtMatmulPreferenceDestroy(wishes);
  return error == 0 && found == 0 ? CUBLAS_STATUS_NOT_SUPPORTED : error;
}

graft_status multiply(Handle library, const Product& p, Handle stream) {
  const Cublas& calls = cublas();
  // To cuBLAS, which is column-major, these are the transposes: it multiplies right by left.
  const uint64_t shapes[3][2] = {{p.columns, p.depth}, {p.depth, p.rows}, {p.columns, p.rows}};
  Handle how = nullptr, layouts[3] = {};
  int error = calls.cublasLtMatmulDescCreate(&how, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  for (int i = 0; i < 3 && error == 0; ++i) {
    const auto [height, width] = shapes[i];
    const auto count = static_cast<int32_t>(p.batches);
    const auto stride = static_cast<int64_t>(height * width);
    error = calls.cublasLtMatrixLayoutCreate(&layouts[i], static_cast<int>(p.type), height, width,
                                             static_cast<int64_t>(height));
    if (error == 0)
      error = calls.cublasLtMatrixLayoutSetAttribute(layouts[i], CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                                                     &count, sizeof count);
    if (error == 0)
      error = calls.cublasLtMatrixLayoutSetAttribute(
          layouts[i], CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof stride);
  }
  Choice choice{};
  if (error == 0) error = choose(library, how, layouts, choice);
  const float one = 1, zero = 0;
  const auto at = std::bit_cast<void*, uint64_t>;
  if (error == 0)
    error =
        calls.cublasLtMatmul(library, how, &one, at(p.right), layouts[0], at(p.left), layouts[1],
                             &zero, at(p.result), layouts[2], at(p.result), layouts[2],
                             choice.data(), at(p.workspace), workspace_bytes, stream);
  for (Handle layout : layouts)
    if (layout != nullptr) calls.cublasLtMatrixLayoutDestroy(layout);
  if (how != nullptr) calls.cublasLtMatmulDescDestroy(how);
  return error == 0 ? GRAFT_OK : host->fail(GRAFT_FAILED, "cuBLASLt gave the status %d", error);
}

graft_status launch(graft_device* device, graft_kernel* /*kernel*/, const graft_launch* launch) {
  const graft_region& region = *launch->region;
  const graft_value &a = *region.nodes[0]->operands[0], &b = *region.nodes[0]->operands[1];
  const auto place = [&](const graft_value& x) {
    return address(
        launch->buffers[std::find(region.inputs, region.inputs + region.input_count, &x) -
                        region.inputs]);
  };
  const bool is_batched = b.rank > 2;
  const int type = a.dtype == GRAFT_F32   ? CUDA_R_32F
                   : a.dtype == GRAFT_F16 ? CUDA_R_16F
                                          : CUDA_R_16BF;
  const auto size = [](int64_t x) { return static_cast<uint64_t>(x); };
  const Product p = {
      size(type),
      size(leading_count(b, 2)),
      size(is_batched ? a.shape[a.rank - 2] : leading_count(a, 1)),
      size(a.shape[a.rank - 1]),
      size(b.shape[b.rank - 1]),
      place(a),
      place(b),
      address(launch->buffers[region.input_count]),
      (address(launch->scratch) + workspace_alignment - 1) & ~(workspace_alignment - 1)};
  const uint64_t bytes = p.batches * p.rows * p.columns * (type == CUDA_R_32F ? 4 : 2);
  if (bytes == 0) return GRAFT_OK;
  const auto words = std::bit_cast<std::array<uint64_t, sizeof p / 8>>(p);
  return launch->stream->launch({words.begin(), words.end()}, [=](Handle stream) {
    if (p.depth > 0) return multiply(device->cublas, p, stream);
    return checked(driver().cuMemsetD8Async(p.result, 0, bytes, stream), "cuMemsetD8Async");
  });
}

}  // namespace

const graft_provider cublas_provider = {
    .size = sizeof(graft_provider),
    .name = "cublas",
    .kind = GRAFT_LIBRARY,
    .supports = supports,
    .prepare = [](graft_device*, const graft_region*,
                  graft_kernel** kernel) { return *kernel = nullptr, GRAFT_OK; },
    .launch = launch,
    .workspace =
        [](graft_device*, graft_kernel*, const graft_region*, uint64_t* bytes) {
          return *bytes = workspace_bytes + workspace_alignment, GRAFT_OK;
        }};

}  // namespace graft::cuda
