#include "machine.h"

#include <unistd.h>

#include <fstream>
#include <stdexcept>

namespace graft::cpu {
namespace {

// Including immintrin.h would add 0.4 s to every kernel. Assembly also reads alike in each
// compiler.
constexpr const char* avx_prelude = R"(
#define gk_sqrt_f32(x) ({ vf32 root; __asm__("vsqrtps %1, %0" : "=v"(root) : "v"(x)); root; })
#define gk_load_some(T, p, n) \
  __builtin_choose_expr(sizeof(T) == 4, gk_retyped(v##T, cpu_load_some(p, n)), gk_portable_load_##T(p, n))
#define gk_store_some(T, p, v, n) \
  __builtin_choose_expr(sizeof(T) == 4, cpu_store_some(p, gk_retyped(vf32, v), n), gk_portable_store_##T(p, v, n))
#define gk_retyped(V, x) ((union { __typeof__(x) from; V to; }){x}.to)
GK_INLINE vi32 cpu_add_pairs(vi32 total, vi32 a, vi32 b) {
#if defined __AVX512VNNI__ && defined __AVX512F__
  __asm__("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
#else
  vi32 products;
  __asm__("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(total), "=&v"(products) : "v"(a), "v"(b));
#endif
  return total;
}
#define gk_add_pairs cpu_add_pairs
#define cpu_convert(V, instruction, x) \
  ({ V converted; __asm__(instruction " %1, %0" : "=x"(converted) : "x"(x)); converted; })
#define gk_from_bf16(x) ((vf32)(cpu_convert(vu32, "vpmovzxwd", x) << 16))
#ifdef __F16C__
#define gk_from_f16(x) cpu_convert(vf32, "vcvtph2ps", x)
#define gk_to_f16(x) cpu_convert(vu16, "vcvtps2ph $0,", x)
#endif
)";

constexpr const char* avx2_prelude = R"(
GK_INLINE vf32 cpu_load_some(const void* p, int n) {
  return __builtin_ia32_maskloadps256(p, gk_lanes(i32) < n);
}
GK_INLINE void cpu_store_some(void* p, vf32 v, int n) {
  __builtin_ia32_maskstoreps256(p, gk_lanes(i32) < n, v);
}
#define gk_any(mask) (__builtin_ia32_movmskps256((vf32)(mask)) != 0)
#define gk_round_f32(x) __builtin_ia32_roundps256(x, 8)
)";

constexpr const char* avx512_prelude = R"(
GK_INLINE vf32 cpu_load_some(const void* p, int n) {
  return __builtin_ia32_loadups512_mask(p, (vf32){0}, (1u << n) - 1);
}
GK_INLINE void cpu_store_some(void* p, vf32 v, int n) {
  __builtin_ia32_storeups512_mask(p, v, (1u << n) - 1);
}
#define gk_scale_f32(x, n) __builtin_ia32_scalefps512_mask(x, n, (vf32){0}, -1, 4)
#define gk_any(mask) (__builtin_ia32_cvtd2mask512(mask) != 0)
#define gk_round_f32(x) __builtin_ia32_rndscaleps_mask(x, 8, (vf32){0}, -1, 4)
)";

/// Reads the first processor's entry.
void read_cpuinfo(Machine& machine) {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line) && !line.empty();) {
    const std::string value = line.substr(std::min(line.find(':') + 2, line.size()));
    if (line.starts_with("model name")) machine.model = value;
    for (const char* key : {"model", "cpu family", "flags", "Features", "CPU part", "isa"})
      if (line.starts_with(key)) machine.features += value + "\n";
  }
}

std::string widest_isa() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
    return "avx512";
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return "avx2";
#endif
  return "portable";
}

}  // namespace

Machine inspect_machine(const std::string& isa) {
  const std::string widest = widest_isa();
  Machine machine{.model = "the host's processor", .isa = isa == "auto" ? widest : isa};
  if (machine.isa != widest && machine.isa != "portable" && widest != "avx512")
    throw std::invalid_argument("this processor lacks " + isa + "; it has " + widest);
  read_cpuinfo(machine);
  machine.cache_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  if (machine.cache_bytes <= 0) machine.cache_bytes = 512 << 10;

  if (machine.isa == "avx512") {
    machine.vector_bytes = 64;
    machine.registers = 32;
    machine.flags = {"-march=native", "-mprefer-vector-width=512"};
    machine.prelude = std::string(avx_prelude) + avx512_prelude;
  } else if (machine.isa == "avx2") {
    machine.vector_bytes = 32;
    machine.flags = {"-march=native", "-mno-avx512f"};
    machine.prelude = std::string(avx_prelude) + avx2_prelude;
  }
  return machine;
}

}  // namespace graft::cpu
