#include "machine.h"

#include <unistd.h>
#if defined __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>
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
#define gk_add_nibble_quads(total, a, b) \
  ({ vi32 cpu_sums = total, cpu_products; __asm__("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0" : "+v"(cpu_sums), "=&v"(cpu_products) : "v"(a), "v"(b)); cpu_sums; })
#define cpu_convert(V, instruction, x) \
  ({ V cpu_converted; __asm__(instruction " %1, %0" : "=x"(cpu_converted) : "x"(x)); cpu_converted; })
#define gk_from_bf16(x) ((vf32)(cpu_convert(vu32, "vpmovzxwd", x) << 16))
#define gk_bounded(x, low, high) \
  ({ vf32 cpu_within = x; __asm__("vmaxps %1, %0, %0; vminps %2, %0, %0" : "+&v"(cpu_within) : "v"(low), "v"(high)); cpu_within; })
#define gk_larger(a, b) ({ vf32 cpu_larger; __asm__("vmaxps %2, %1, %0" : "=v"(cpu_larger) : "v"(a), "v"(b)); cpu_larger; })
#define cpu_widen(instruction, x) \
  ({ const __auto_type cpu_bytes = x; vi32 cpu_wide; __asm__(instruction " %1, %0" : "=x"(cpu_wide) : "m"(cpu_bytes)); cpu_wide; })
#define gk_widen_u8(x) cpu_widen("vpmovzxbd", x)
#define gk_widen_i8(x) cpu_widen("vpmovsxbd", x)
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

constexpr const char* vnni_prelude = R"(
GK_INLINE vi32 cpu_add_quads(vi32 total, vi32 a, vi32 b) {
  __asm__("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
  return total;
}
#define gk_add_quads cpu_add_quads
)";

constexpr const char* avx512_bf16_prelude = R"(
GK_INLINE vf32 cpu_add_bf16_pairs(vf32 total, vi32 a, vi32 b) {
  __asm__("vdpbf16ps %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
  return total;
}
#define gk_add_bf16_pairs cpu_add_bf16_pairs
)";

constexpr const char* neon_bf16_prelude = R"(
GK_INLINE vf32 cpu_add_bf16_pairs(vf32 total, vi32 a, vi32 b) {
  __asm__(".arch armv8.2-a+bf16\nbfdot %0.4s, %1.8h, %2.8h" : "+w"(total) : "w"(a), "w"(b));
  return total;
}
#define gk_add_bf16_pairs cpu_add_bf16_pairs
)";

// It needs nothing beyond Armv8.0. Lanes are moved one by one, because a loop over them would go
// through the stack.
constexpr const char* neon_prelude = R"(
#define cpu_unary(V, instruction, x) \
  ({ V cpu_result; __asm__(instruction : "=w"(cpu_result) : "w"(x)); cpu_result; })
#define gk_sqrt_f32(x) cpu_unary(vf32, "fsqrt %0.4s, %1.4s", x)
#define gk_round_f32(x) cpu_unary(vf32, "frintn %0.4s, %1.4s", x)
#define gk_from_bf16(x) cpu_unary(vf32, "shll %0.4s, %1.4h, #16", x)
#define gk_from_f16(x) cpu_unary(vf32, "fcvtl %0.4s, %1.4h", x)
#define gk_to_f16(x) cpu_unary(vu16, "fcvtn %0.4h, %1.4s", x)
#define gk_any(mask) (cpu_unary(vu32, "umaxv %s0, %1.4s", mask)[0] != 0)
#define gk_load_some(T, p, n) gk_each(T, l < (n) ? gk_read(T, (const T*)(p) + l) : 0)
#define gk_store_some(T, p, v, n) \
  ({ GK_UNROLL for (int l = 0; l < LANES; ++l) if (l < (n)) (p)[l] = (v)[l]; })
GK_INLINE vi32 cpu_add_pairs(vi32 total, vi32 a, vi32 b) {
  vi32 low, high;
  __asm__("smull %0.4s, %2.4h, %3.4h; smull2 %1.4s, %2.8h, %3.8h; addp %0.4s, %0.4s, %1.4s"
          : "=&w"(low), "=w"(high) : "w"(a), "w"(b));
  return total + low;
}
#define gk_add_pairs cpu_add_pairs
)";

/// Each with its instruction set, and its name in /proc/cpuinfo.
constexpr std::array<std::array<const char*, 3>, 3> extensions = {
    {{"avx512", "avx512_vnni", vnni_prelude},
     {"avx512", "avx512_bf16", avx512_bf16_prelude},
     {"neon", "bf16", neon_bf16_prelude}}};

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

/// 0 if it is unknown. The C library only knows it on x86.
int64_t second_cache_bytes() {
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) return bytes;
  int64_t kibibytes = 0;
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index2/size") >> kibibytes;
  return kibibytes << 10;
}

#if defined __x86_64__
/// Clang's `__builtin_cpu_supports` does not know it.
bool has_f16c() {
  unsigned unused = 0, features = 0;
  return __get_cpuid(1, &unused, &unused, &features, &unused) != 0 && (features & bit_F16C) != 0;
}
#endif

/// The widest first.
std::vector<std::string> available_isas() {
#if defined __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
    return {"avx512", "avx2", "portable"};
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c())
    return {"avx2", "portable"};
#elif defined __aarch64__ && !defined __AARCH64EB__
  return {"neon", "portable"};
#endif
  return {"portable"};
}

/// The compiler is told of no other instructions, so that compiled models can move.
void require(Machine& machine, std::initializer_list<std::string> features) {
  for (std::string feature : features) {
    machine.needs += " " + feature;
    std::erase(feature, '_');
    if (machine.architecture == "x86_64") machine.flags.push_back("-m" + feature);
  }
}

}  // namespace

Machine machine_with(const std::string& isa) {
  Machine machine{.model = "the host's processor", .isa = isa};
  if (isa != "portable") machine.architecture = isa == "neon" ? "aarch64" : "x86_64";
  machine.needs = machine.architecture;
  if (machine.isa == "avx512") {
    machine.vector_bytes = 64;
    machine.registers = 32;
    machine.flags = {"-mprefer-vector-width=512"};
    require(machine, {"avx2", "fma", "f16c", "avx512f", "avx512dq", "avx512bw", "avx512vl"});
    machine.prelude = std::string(avx_prelude) + avx512_prelude;
  } else if (machine.isa == "avx2") {
    machine.vector_bytes = 32;
    require(machine, {"avx2", "fma", "f16c"});
    machine.prelude = std::string(avx_prelude) + avx2_prelude;
  } else if (machine.isa == "neon") {
    machine.registers = 32;
    machine.prelude = neon_prelude;
  }
  return machine;
}

void add_extensions(Machine& machine) {
  for (const auto& [isa, feature, prelude] : extensions)
    if (machine.isa == isa &&
        machine.features.find(std::string(" ") + feature) != std::string::npos) {
      machine.prelude += prelude;
      require(machine, {feature});
    }
}

Machine inspect_machine(const std::string& isa) {
  const std::vector<std::string> available = available_isas();
  if (isa != "auto" && std::ranges::count(available, isa) == 0)
    throw std::invalid_argument("this processor lacks " + isa + "; it has " + available.front());
  Machine machine = machine_with(isa == "auto" ? available.front() : isa);
  read_cpuinfo(machine);
  add_extensions(machine);
  if (machine.architecture == "x86_64") machine.flags.emplace_back("-mtune=native");
  // An emulator may show another processor's file, but what is in use is surely there.
  machine.offers = machine.needs + " " + machine.features;
  std::ranges::replace(machine.offers, '\n', ' ');
  if (const int64_t bytes = second_cache_bytes(); bytes > 0) machine.cache_bytes = bytes;
  return machine;
}

Machine machine_named(const std::string& chip) {
  const std::string isa = chip.substr(0, chip.find('+'));
  Machine machine = machine_with(isa);
  size_t understood = isa.size();
  for (const auto& [base, feature, prelude] : extensions) {
    const std::string name = feature, suffix = "+" + name.substr(name.rfind('_') + 1);
    if (isa != base || chip.find(suffix) == std::string::npos) continue;
    machine.features += " " + name;
    understood += suffix.size();
  }
  if (understood != chip.size() || (machine.prelude.empty() && isa != "portable"))
    throw std::invalid_argument("there is no target '" + chip +
                                "': it knows avx2, avx512[+vnni][+bf16], neon[+bf16] and portable");
  add_extensions(machine);
  return machine;
}

graft_target target_of(const Machine& machine, int threads) {
  return {.size = sizeof(graft_target),
          .vector_bytes = machine.vector_bytes,
          .registers = machine.registers,
          .workers = threads,
          .cache_bytes = machine.cache_bytes,
          .prelude = machine.prelude.c_str()};
}

}  // namespace graft::cpu
