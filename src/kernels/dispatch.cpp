// Chooses the instruction set.

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "kernels/attention.h"
#include "kernels/bags.h"
#include "kernels/distances.h"
#include "kernels/fourier.h"
#include "kernels/gated_delta.h"
#include "kernels/hadamard.h"
#include "kernels/integer_matmul.h"
#include "kernels/kernels.h"
#include "kernels/moments.h"
#include "kernels/path_sums.h"
#include "kernels/ranking.h"
#include "kernels/selection.h"
#include "kernels/small_groups.h"
#include "kernels/small_matmul.h"
#include "kernels/special.h"
#include "kernels/windows.h"
#include "runtime/system.h"
#include "treadle/runtime.h"

#if defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#else
#include <cpuid.h>
#endif

#define TREADLE_DECLARE_VARIANT(isa)       \
  namespace isa {                          \
  extern const IntegerKernel integer_gemv; \
  extern const IntegerKernel integer_gemm; \
  }

// A base has every table, with those of the families that have their own headers.
#define TREADLE_DECLARE_BASE(isa)                           \
  TREADLE_DECLARE_KERNELS(isa)                              \
  TREADLE_DECLARE_VARIANT(isa)                              \
  TREADLE_DECLARE_WINDOW_KERNELS(isa)                       \
  namespace isa {                                           \
  extern const Precisions<FourierKernels> fourier;          \
  extern const Precisions<HadamardKernels> hadamard;        \
  extern const Precisions<GatedDeltaKernels> gated_delta;   \
  extern const Precisions<AttentionKernels> attention;      \
  extern const Precisions<BagKernels> bags;                 \
  extern const Precisions<DistanceKernels> distances;       \
  extern const Precisions<MomentKernels> moments;           \
  extern const Precisions<PathSumKernels> path_sums;        \
  extern const Precisions<SmallGroupKernels> small_groups;  \
  extern const Precisions<SmallMatmulKernels> small_matmul; \
  extern const Precisions<SpecialKernels> special;          \
  extern const SelectionKernels selection;                  \
  extern const RankingKernels ranking;                      \
  }

// A variant differs from its base only in the integer kernels.
#define TREADLE_KERNEL_SET(base, variant)                                                       \
  FullSet {                                                                                     \
    {#variant,      &base::elementwise, &base::copy,   &base::fold,    &base::sort,             \
     &base::random, &base::rows,        &base::matmul, &base::quantize},                        \
        &variant::integer_gemv, &variant::integer_gemm,                                         \
        {&base::patches, &base::channelwise, &base::winograd}, &base::fourier, &base::hadamard, \
        &base::gated_delta, &base::attention, &base::bags, &base::distances, &base::moments,    \
        &base::path_sums, &base::small_groups, &base::small_matmul, &base::special,             \
        &base::selection, &base::ranking                                                        \
  }

namespace treadle {
namespace kernels {

#if defined(__x86_64__)
TREADLE_DECLARE_BASE(baseline)
TREADLE_DECLARE_BASE(avx2)
TREADLE_DECLARE_BASE(avx512)
TREADLE_DECLARE_VARIANT(avx_vnni)
TREADLE_DECLARE_VARIANT(avx512_vnni)
TREADLE_DECLARE_KERNELS(avx512_bf16)
#else
TREADLE_DECLARE_BASE(neon)
TREADLE_DECLARE_VARIANT(neon_dot)
TREADLE_DECLARE_VARIANT(neon_i8mm)
#endif

namespace {

struct FullSet : KernelSet {
  const IntegerKernel* integer_gemv;
  const IntegerKernel* integer_gemm;
  WindowKernels windows;
  const Precisions<FourierKernels>* fourier;
  const Precisions<HadamardKernels>* hadamard;
  const Precisions<GatedDeltaKernels>* gated_delta;
  const Precisions<AttentionKernels>* attention;
  const Precisions<BagKernels>* bags;
  const Precisions<DistanceKernels>* distances;
  const Precisions<MomentKernels>* moments;
  const Precisions<PathSumKernels>* path_sums;
  const Precisions<SmallGroupKernels>* small_groups;
  const Precisions<SmallMatmulKernels>* small_matmul;
  const Precisions<SpecialKernels>* special;
  const SelectionKernels* selection;
  const RankingKernels* ranking;
};

#if defined(__x86_64__)
[[maybe_unused]] bool has_avx_vnni() {
  unsigned features = 0;
  unsigned unused = 0;
  return __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) != 0 &&
         (features & bit_AVXVNNI) != 0;
}

// A build with TREADLE_NATIVE names the instruction sets that it has.
constexpr bool is_built(std::string_view set) {
  constexpr std::string_view only = TREADLE_ONLY_SETS;
  return only.empty() || only.find(set) != std::string_view::npos;
}
#endif

std::vector<FullSet> supported_sets() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  std::vector<FullSet> sets;
  if constexpr (is_built("baseline")) sets.push_back(TREADLE_KERNEL_SET(baseline, baseline));
  // Every processor with AVX2 and FMA has F16C as well.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
  if constexpr (is_built("avx2")) sets.push_back(TREADLE_KERNEL_SET(avx2, avx2));
  if constexpr (is_built("avx_vnni")) {
    if (has_avx_vnni()) sets.push_back(TREADLE_KERNEL_SET(avx2, avx_vnni));
  }
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl")) {
    return sets;
  }
  if constexpr (is_built("avx512")) {
    sets.push_back(TREADLE_KERNEL_SET(avx512, avx512));
    if (!__builtin_cpu_supports("avx512vnni")) return sets;
    sets.push_back(TREADLE_KERNEL_SET(avx512, avx512_vnni));
    if (!__builtin_cpu_supports("avx512bf16")) return sets;
    FullSet with_bfloat16 = sets.back();
    with_bfloat16.name = "avx512_bf16";
    with_bfloat16.packed_bfloat16 = avx512_bf16::packed_bfloat16;
    // Its dot product doubles the rate on AMD's cores. Elsewhere it is unmeasured, and so opt-in.
    sets.insert(__builtin_cpu_is("amd") ? sets.end() : sets.end() - 1, with_bfloat16);
  }
#else
  std::vector<FullSet> sets = {TREADLE_KERNEL_SET(neon, neon)};
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0) return sets;
  sets.push_back(TREADLE_KERNEL_SET(neon, neon_dot));
  if ((getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0)
    sets.push_back(TREADLE_KERNEL_SET(neon, neon_i8mm));
#endif
  return sets;
}

FullSet choose() {
  const std::vector<FullSet> sets = supported_sets();
  require<std::runtime_error>(!sets.empty(), "instruction_set",
                              "this build has only the {} kernels, which this processor cannot "
                              "run; build without TREADLE_NATIVE",
                              TREADLE_ONLY_SETS);
  const std::string wanted = environment("TREADLE_ISA");
  if (wanted.empty()) return sets.back();
  std::string names;
  for (const FullSet& set : sets) {
    if (wanted == set.name) return set;
    names += names.empty() ? "" : ", ";
    names += set.name;
  }
  fail("instruction_set", "TREADLE_ISA is '{}', but this processor runs only {}", wanted, names);
}

const FullSet& chosen() {
  static const FullSet set = choose();
  return set;
}

}  // namespace

const KernelSet& active() { return chosen(); }
const WindowKernels& active_window_kernels() { return chosen().windows; }
const IntegerKernel& integer_gemv() { return *chosen().integer_gemv; }
const IntegerKernel& integer_gemm() { return *chosen().integer_gemm; }
const Precisions<FourierKernels>& fourier_kernels() { return *chosen().fourier; }
const Precisions<HadamardKernels>& hadamard_kernels() { return *chosen().hadamard; }
const Precisions<GatedDeltaKernels>& gated_delta_kernels() { return *chosen().gated_delta; }
const Precisions<AttentionKernels>& attention_kernels() { return *chosen().attention; }
const Precisions<BagKernels>& bag_kernels() { return *chosen().bags; }
const Precisions<DistanceKernels>& distance_kernels() { return *chosen().distances; }
const Precisions<MomentKernels>& moment_kernels() { return *chosen().moments; }
const Precisions<PathSumKernels>& path_sum_kernels() { return *chosen().path_sums; }
const Precisions<SmallGroupKernels>& small_group_kernels() { return *chosen().small_groups; }
const Precisions<SmallMatmulKernels>& small_matmul_kernels() { return *chosen().small_matmul; }
const Precisions<SpecialKernels>& special_kernels() { return *chosen().special; }
const SelectionKernels& selection_kernels() { return *chosen().selection; }
const RankingKernels& ranking_kernels() { return *chosen().ranking; }

}  // namespace kernels

std::string instruction_set() { return kernels::active().name; }

std::vector<std::string> supported_instruction_sets() {
  std::vector<std::string> names;
  for (const kernels::KernelSet& set : kernels::supported_sets()) names.emplace_back(set.name);
  return names;
}

}  // namespace treadle
