// Matmuls through cuBLASLt. It is column-major, so it is given the transposed problem.

#include <algorithm>
#include <cstring>

#include "backends/cuda/backend.h"

namespace treadle::cuda {
namespace {

constexpr std::size_t workspace_bytes = 32 << 20;
constexpr Index most_batches = 32768;
constexpr std::size_t most_plans = 4096;

void check_blas(api::Status status) {
  if (status != 0) {
    fail<std::runtime_error>("cuda", "cannot multiply matrices: cuBLASLt says: {}",
                             driver().cublasLtGetStatusString(status));
  }
}

// Library calls never overlap, so they share one workspace.
struct Library {
  Handle handle = nullptr;
  void* workspace = nullptr;
};
const Library& library() {
  static const Library instance = [] {
    Library made;
    check(driver().cuMemAlloc_v2(&made.workspace, workspace_bytes),
          "allocate cuBLASLt's workspace");
    check_blas(driver().cublasLtCreate(&made.handle));
    return made;
  }();
  return instance;
}

// A stack of matrices as cuBLASLt sees it. The layout is that in memory.
struct Stack {
  Index type, rows, columns, leading, batch_stride, alignment, is_transposed;
};

Index type_of(Dtype dtype) {
  switch (dtype) {
    case Dtype::float16: return api::float16_data;
    case Dtype::bfloat16: return api::bfloat16_data;
    case Dtype::float32: return api::float32_data;
    default: return api::float64_data;
  }
}

std::optional<Stack> stack_of(const View& view) {
  for (const int fast : {2, 1}) {
    const int slow = 3 - fast;
    const Index leading = view.shape[slow] > 1 ? view.strides[slow] : view.shape[fast];
    const Index batch_stride = view.shape[0] > 1 ? view.strides[0] : 0;
    if ((view.shape[fast] > 1 && view.strides[fast] != 1) || leading < view.shape[fast] ||
        batch_stride < 0)
      continue;
    const Index offsets = reinterpret_cast<std::intptr_t>(view.data) |
                          (leading | batch_stride) * view.item_size() | 256;
    return Stack{type_of(view.dtype), view.shape[fast],   view.shape[slow], leading,
                 batch_stride,        offsets & -offsets, fast == 1};
  }
  return std::nullopt;
}

struct Problem {
  Stack stacks[3];  // Our right operand, our left, and the result.
  Index batches;
  Index has_bias;
};

struct Operands {
  const void* right;
  const void* left;
  void* out;
  const void* bias;
  double alpha;
  double beta;
};

class Plan final : public LibraryCall {
 public:
  explicit Plan(const Problem& problem) : is_double_(problem.stacks[2].type == api::float64_data) {
    const Driver& blas = driver();
    check_blas(blas.cublasLtMatmulDescCreate(
        &made_.description, is_double_ ? api::float64_compute : api::float32_compute,
        is_double_ ? api::float64_data : api::float32_data));
    describe(api::transposes_a, static_cast<int>(problem.stacks[0].is_transposed));
    describe(api::transposes_b, static_cast<int>(problem.stacks[1].is_transposed));
    if (problem.has_bias != 0) describe(api::epilogue, api::bias_epilogue);
    for (int i = 0; i < 3; ++i) lay_out(made_.layouts[i], problem.stacks[i], problem.batches);

    check_blas(blas.cublasLtMatmulPreferenceCreate(&made_.preference));
    prefer(api::workspace_limit, workspace_bytes);
    prefer(api::reduction_schemes, api::compute_type_reduction);
    for (int i = 0; i < 4; ++i)
      prefer(api::alignment_of_a + i, static_cast<int>(problem.stacks[std::min(i, 2)].alignment));
    int found = 0;
    const auto& [right, left, out] = made_.layouts;
    const api::Status status =
        blas.cublasLtMatmulAlgoGetHeuristic(library().handle, made_.description, right, left, out,
                                            out, made_.preference, 1, &choice_, &found);
    has_algorithm_ = status == 0 && found > 0;
  }

  bool has_algorithm() const { return has_algorithm_; }

  void run(const void* arguments, Handle stream) const override {
    Operands operands{};
    std::memcpy(&operands, arguments, sizeof operands);
    if (operands.bias != nullptr) describe(api::bias_pointer, operands.bias);
    const float singles[] = {static_cast<float>(operands.alpha), static_cast<float>(operands.beta)};
    const auto& [right, left, out] = made_.layouts;
    check_blas(driver().cublasLtMatmul(
        library().handle, made_.description,
        is_double_ ? static_cast<const void*>(&operands.alpha) : &singles[0], operands.right, right,
        operands.left, left, is_double_ ? static_cast<const void*>(&operands.beta) : &singles[1],
        operands.out, out, operands.out, out, &choice_.algorithm, library().workspace,
        workspace_bytes, stream));
  }

 private:
  struct Handles {
    Handle description = nullptr;
    Handle layouts[3] = {};
    Handle preference = nullptr;

    ~Handles() {
      if (description != nullptr) driver().cublasLtMatmulDescDestroy(description);
      if (preference != nullptr) driver().cublasLtMatmulPreferenceDestroy(preference);
      for (Handle layout : layouts) {
        if (layout != nullptr) driver().cublasLtMatrixLayoutDestroy(layout);
      }
    }
  };

  template <class T>
  void describe(int attribute, T value) const {
    check_blas(driver().cublasLtMatmulDescSetAttribute(made_.description, attribute, &value,
                                                       sizeof value));
  }
  template <class T>
  void prefer(int attribute, T value) const {
    check_blas(driver().cublasLtMatmulPreferenceSetAttribute(made_.preference, attribute, &value,
                                                             sizeof value));
  }
  static void lay_out(Handle& layout, const Stack& stack, Index batches) {
    const Driver& blas = driver();
    const auto count = static_cast<int>(batches);
    check_blas(blas.cublasLtMatrixLayoutCreate(&layout, static_cast<int>(stack.type), stack.rows,
                                               stack.columns, stack.leading));
    check_blas(
        blas.cublasLtMatrixLayoutSetAttribute(layout, api::batch_count, &count, sizeof count));
    check_blas(blas.cublasLtMatrixLayoutSetAttribute(layout, api::batch_stride, &stack.batch_stride,
                                                     sizeof stack.batch_stride));
  }

  bool is_double_;
  bool has_algorithm_ = false;
  Handles made_;
  api::Heuristic choice_{};
};

std::shared_ptr<const Plan> plan_for(const Problem& problem) {
  static auto& plans = *new std::unordered_map<std::string, std::shared_ptr<const Plan>>;
  const std::string key(reinterpret_cast<const char*>(&problem), sizeof problem);
  if (const auto found = plans.find(key); found != plans.end()) return found->second;
  if (plans.size() == most_plans) plans.clear();
  return plans[key] = std::make_shared<const Plan>(problem);
}

// `out` becomes the bias plus the matmul, without cuBLASLt's own bias epilogue.
void multiply_onto_bias(const View& out, const View& a, const View& b, const Epilogue& epilogue) {
  copy_into(out, epilogue.bias);
  multiply(out, a, b, {epilogue.alpha, 1});
}

}  // namespace

void multiply(const View& out, const View& a, const View& b, const Epilogue& epilogue) {
  if (out.size() == 0) return;
  if (a.length(2) == 0) throw Unsupported();
  const std::optional<Stack> left = stack_of(a);
  const std::optional<Stack> right = stack_of(b);
  const std::optional<Stack> result = stack_of(out);
  if (!left) return multiply(out, dense_copy(a, a.dtype), b, epilogue);
  if (!right) return multiply(out, a, dense_copy(b, b.dtype), epilogue);
  if (out.length(0) > most_batches) {
    for (Index i = 0; i < out.length(0); i += most_batches) {
      multiply(out.slice(0, i, most_batches), a.slice(0, i, most_batches),
               b.slice(0, i, most_batches), epilogue);
    }
    return;
  }
  const bool has_bias = epilogue.bias.block != nullptr;
  const auto plan =
      result ? plan_for({{*right, *left, *result}, out.length(0), has_bias}) : nullptr;
  if (plan == nullptr || !plan->has_algorithm())
    return has_bias ? multiply_onto_bias(out, a, b, epilogue) : throw Unsupported();
  Launch launch;
  const Operands operands{launch.reads(b),    launch.reads(a),
                          launch.writes(out), launch.reads(epilogue.bias),
                          epilogue.alpha,     epilogue.beta};
  launch.run({.call = plan}, &operands, sizeof operands);
}

}  // namespace treadle::cuda
