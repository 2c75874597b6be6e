#pragma once

// One struct for each kind of layer. Each converts to a `Layer`, and takes one source unless it
// says otherwise. A weight may have any shape with the right number of elements; its memory is read
// in the shape given here. The numbers of the enumerators are part of the format of saved graphs.

#include <array>
#include <string_view>

#include "treadle/graph/tensor.h"
#include "treadle/nn/losses.h"

namespace treadle::graph::detail {
struct LayerState;
}  // namespace treadle::graph::detail

TREADLE_PUBLIC_BEGIN
namespace treadle::graph {

// Element by element. Several sources broadcast as in NumPy.

enum class ActivationType : std::uint8_t {
  none,
  relu,    ///< `a * x` below zero; a = 0.
  linear,  ///< `a * x + b`; b = 0.
  sigmoid,
  hard_sigmoid,  ///< `clip(a * x + b, 0, 1)`; a = 0.2 and b = 0.5.
  tanh,          ///< `a * tanh(b * x)`.
  absolute,
  soft_plus,  ///< `a * log(1 + exp(b * x))`.
  soft_sign,
  elu,     ///< With alpha `a`.
  relu_n,  ///< `relu`, and at most `b`.
  log_sigmoid,
  selu,
  celu,         ///< With alpha `a`.
  hard_shrink,  ///< With threshold a = 0.5.
  soft_shrink,  ///< With threshold a = 0.5.
  tanh_shrink,
  threshold,  ///< `x` above `a`, else `b`.
  gelu,       ///< The tanh form.
  hard_swish,
  clamp,  ///< To [a, b].
};
struct Activation {
  static constexpr std::string_view kind = "Activation";
  ActivationType type = ActivationType::relu;
  /// One, unless the type names another default.
  std::optional<double> a = {};
  std::optional<double> b = {};
};

// clang-format off
enum class ArithmeticOperation : std::uint8_t {
  add, subtract, multiply, divide, floor, round, ceil, sqrt, rsqrt, sin, cos, tan, asin, acos, atan,
  sinh, cosh, tanh, asinh, acosh, atanh, pow, exp, exp2, log, log2, multiply_no_nan, divide_no_nan,
  min, max,
};
enum class ComparisonOperation : std::uint8_t {
  equal, not_equal, less, greater, less_or_equal, greater_or_equal,
  logical_and, logical_or, logical_not, logical_nand, logical_nor, logical_xor,
};
// clang-format on

/// One or two sources. The `no_nan` pair gives zero wherever the second is zero.
struct Arithmetic {
  static constexpr std::string_view kind = "Arithmetic";
  ArithmeticOperation operation = ArithmeticOperation::add;
};
/// Two sources, or one for `logical_not`.
struct Comparison {
  static constexpr std::string_view kind = "Comparison";
  ComparisonOperation operation = ComparisonOperation::equal;
};
/// Sources: a condition, the value where it holds, and the value elsewhere.
struct Selection {
  static constexpr std::string_view kind = "Selection";
};
/// Draws a new mask in each training run, and does nothing in inference.
struct Dropout {
  static constexpr std::string_view kind = "Dropout";
  double rate = 0.5;
  Index seed = 0;
};

// Along axes. A negative axis counts from the end.

struct Softmax {
  static constexpr std::string_view kind = "Softmax";
  bool takes_log = false;
  int axis = 1;
};

// clang-format off
enum class ReductionType : std::uint8_t {
  none, sum, mean, max, min, arg_max, arg_min, l1_norm, any, all,
};
// clang-format on
/// The axes stay, with length one. A position is int32, and counts over all of them.
struct Reduction {
  static constexpr std::string_view kind = "Reduction";
  ReductionType type = ReductionType::sum;
  Shape axes = {1};
};
/// Any number of sources.
struct Concatenation {
  static constexpr std::string_view kind = "Concatenation";
  int axis = 1;
};
/// Gives pieces of the `lengths`, or without them, of `ceil(length / count)` and then the rest.
struct Split {
  static constexpr std::string_view kind = "Split";
  int axis = 1;
  Index count = 1;
  Shape lengths = {};
};
/// One length may be -1. The batch axis follows a run's batch size.
struct Reshape {
  static constexpr std::string_view kind = "Reshape";
  Shape shape = {};
};
struct Transpose {
  static constexpr std::string_view kind = "Transpose";
  Shape axes = {};
};
/// One entry for each axis. `end` is excluded, and an empty `stride` is all ones.
struct Slice {
  static constexpr std::string_view kind = "Slice";
  Shape start = {};
  Shape end = {};
  Shape stride = {};
};
/// Sources: data and indices. It is PyTorch's `gather`.
struct Gather {
  static constexpr std::string_view kind = "Gather";
  int axis = 0;
};
/// Sources: updates, indices, and what the result starts as. It is PyTorch's `scatter` for `none`,
/// and its `scatter_add` for `sum`.
struct Scatter {
  static constexpr std::string_view kind = "Scatter";
  int axis = 0;
  ReductionType reduction = ReductionType::none;
};

// Matmuls.

/// `alpha * x @ y`, of two sources whose leading axes broadcast.
struct MatMul {
  static constexpr std::string_view kind = "MatMul";
  double alpha = 1;
  bool transposes_x = false;
  bool transposes_y = false;
};
/// Maps (batch, inputs, 1, 1) to (batch, outputs, 1, 1); otherwise the last axis, if it has the
/// right length; otherwise all axes after the first.
struct FullyConnected {
  static constexpr std::string_view kind = "FullyConnected";
  Index inputs = 0;
  Index outputs = 0;
  /// (outputs, inputs)
  Tensor weights = {};
  Tensor biases = {};
};

// Images.

enum class PaddingPolicy : std::uint8_t {
  same,   ///< Gives `ceil(length / stride)`, with an odd cell of padding at the far end.
  valid,  ///< No padding.
  given,  ///< `Window::padding` at both ends.
};
/// Each list is height and width, or one number for both.
struct Window {
  Shape size = {1};
  Shape stride = {1};
  Shape dilation = {1};
  PaddingPolicy policy = PaddingPolicy::same;
  Shape padding = {0};
};

enum class ConvolutionType : std::uint8_t { standard, transposed, depthwise };
struct Convolution {
  static constexpr std::string_view kind = "Convolution";
  Index inputs = 0;
  Index outputs = 0;
  Window window = {};
  /// (outputs, inputs / groups, height, width), or if it is transposed,
  /// (inputs, outputs / groups, height, width).
  Tensor weights = {};
  Tensor biases = {};
  /// A depthwise one ignores this, and has a group for each input.
  Index groups = 1;
  ConvolutionType type = ConvolutionType::standard;
};

enum class PoolingType : std::uint8_t { max = 1, average, l2_norm };
struct Pooling {
  static constexpr std::string_view kind = "Pooling";
  PoolingType type = PoolingType::max;
  Window window = {};
  bool counts_padding = false;
};

/// `symmetric` repeats the cell at the edge, and `reflect` does not.
enum class PaddingType : std::uint8_t { zero, reflect, symmetric, constant };
/// Pads the last two axes.
struct Padding {
  static constexpr std::string_view kind = "Padding";
  /// Top, bottom, left and right; or height and width; or one number for all.
  Shape sizes = {};
  PaddingType type = PaddingType::zero;
  double value = 0;
};

enum class SampleMode : std::uint8_t { nearest, linear };
/// PyTorch's `interpolate`, to the width, or the height and width, in `size`.
struct Upsample {
  static constexpr std::string_view kind = "Upsample";
  Shape size = {};
  SampleMode mode = SampleMode::nearest;
  bool aligns_corners = false;
};
/// Gives (batch, channels, 1, channels).
struct GramMatrix {
  static constexpr std::string_view kind = "GramMatrix";
  double scale = 1;
};

// Normalization: `gamma * (x - mean) / sqrt(variance + epsilon) + beta`, where `gamma` and `beta`
// may be absent. Training moves running statistics to `momentum * old + (1 - momentum) * new`, and
// inference uses them. All variances are biased.

struct BatchNormalization {
  static constexpr std::string_view kind = "BatchNormalization";
  Index channels = 0;
  Tensor mean = {};
  Tensor variance = {};
  Tensor beta = {};
  Tensor gamma = {};
  double epsilon = 1e-5;
  double momentum = 0.99;
};
struct InstanceNormalization {
  static constexpr std::string_view kind = "InstanceNormalization";
  Index channels = 0;
  /// Both or neither.
  Tensor mean = {};
  Tensor variance = {};
  Tensor beta = {};
  Tensor gamma = {};
  double epsilon = 1e-5;
  double momentum = 0.99;
};
struct GroupNormalization {
  static constexpr std::string_view kind = "GroupNormalization";
  Index channels = 0;
  Index groups = 1;
  Tensor beta = {};
  Tensor gamma = {};
  double epsilon = 1e-5;
};
struct LayerNormalization {
  static constexpr std::string_view kind = "LayerNormalization";
  /// That of the source's last axes, and of `beta` and `gamma`.
  Shape shape = {};
  Tensor beta = {};
  Tensor gamma = {};
  double epsilon = 1e-5;
};

// Sequences.

/// Looks up integers, and adds an axis of `dimension`.
struct Embedding {
  static constexpr std::string_view kind = "Embedding";
  Index count = 0;
  Index dimension = 0;
  /// (count, dimension)
  Tensor weights = {};
  /// Compiling sets this row to zero, and it is never updated.
  std::optional<Index> padding_index = {};
  /// A row that is looked up is scaled down to this `p`-norm, in `weights` itself.
  std::optional<double> max_norm = {};
  double p = 2;
  /// Divides a row's gradient by the number of its lookups.
  bool scales_by_frequency = false;
};

/// Sources: (batch, steps, inputs); then perhaps the first state and cell, each (layers,
/// directions, batch, hidden); then perhaps the sequences' lengths as integers.
///
/// Each list has the input, forget, cell and output gate of each layer in turn, and then the same
/// for the backward direction.
struct Lstm {
  static constexpr std::string_view kind = "LSTM";
  Index inputs = 0;
  Index hidden = 0;
  Index layers = 1;
  /// (hidden, inputs), and above the first layer (hidden, directions * hidden).
  Tensors input_weights = {};
  /// (hidden, hidden)
  Tensors hidden_weights = {};
  /// (hidden). These two lists may be empty.
  Tensors biases = {};
  Tensors peephole_weights = {};
  bool is_bidirectional = false;
  /// Otherwise the result has one step, which is the last of each direction.
  bool returns_sequences = true;
  /// Adds the last state and cell as results.
  bool returns_states = false;
  /// Between layers.
  double dropout = 0;
  std::array<Activation, 4> gate_activations = {{{ActivationType::sigmoid},
                                                 {ActivationType::sigmoid},
                                                 {ActivationType::tanh},
                                                 {ActivationType::sigmoid}}};
  Activation output_activation = {ActivationType::tanh};
};

/// PyTorch's `MultiheadAttention`, batch first. Sources: queries, keys and values; then perhaps a
/// mask of keys (batch, keys), and a mask of scores (1 or batch * heads, queries, keys). True hides
/// a key, and a floating mask is added.
struct MultiheadAttention {
  static constexpr std::string_view kind = "MultiheadAttention";
  Index dimension = 0;
  Index heads = 1;
  /// For queries, keys, values and the output, each (dimension, features).
  Tensors weights = {};
  /// Four, or none.
  Tensors biases = {};
  /// One more projected key and value, or none.
  Tensors attention_biases = {};
  /// By default, `dimension`.
  std::optional<Index> key_dimension = {};
  std::optional<Index> value_dimension = {};
  double dropout = 0;
  bool adds_zero_attention = false;
};

// Losses. Sources: predictions, labels with as many elements, and perhaps weights of the labels.

enum class LossType : std::uint8_t {
  mean_absolute_error,
  mean_squared_error,
  softmax_cross_entropy,  ///< Sums over axis 1.
  sigmoid_cross_entropy,
  categorical_cross_entropy,  ///< Of probabilities. Sums over axis 1.
  hinge,
  huber,
  cosine_distance,  ///< `1 - sum(prediction * label)` over axis 1, without normalizing.
  log,
};
struct Loss {
  static constexpr std::string_view kind = "Loss";
  LossType type = LossType::mean_squared_error;
  /// `none`, `sum` or `mean`.
  ReductionType reduction = ReductionType::mean;
  /// These two multiply each term. The tensor broadcasts, and is not trained.
  double weight = 1;
  Tensor weights = {};
  double label_smoothing = 0;
  /// What smoothing spreads over. One stands for the length of axis 1.
  Index classes = 1;
  /// For the logarithms of `categorical_cross_entropy` and `log`.
  double epsilon = 1e-7;
  /// For `huber`.
  double delta = 1;
};
/// The sum of `nn::losses::yolo_loss` over (batch, anchors * (5 + classes), height, width), divided
/// by the batch size. Its labels have no weights.
struct YoloLoss {
  static constexpr std::string_view kind = "YOLOLoss";
  /// The width and height of each anchor, in cells.
  std::vector<double> anchors = {};
  nn::losses::YoloOptions options = {};
};

/// One of the structs above, checked. A layer that stands in a graph twice shares its weights.
class Layer {
 public:
  template <class Kind>
    requires std::same_as<decltype(Kind::kind), const std::string_view>
  Layer(const Kind& options) : Layer(Kind::kind, &options) {}

  friend bool operator==(const Layer& a, const Layer& b) { return a.state_ == b.state_; }
  /// Unique in the process.
  std::uint64_t id() const;
  std::string_view kind() const;
  /// The options with their defaults filled in, or null if the layer is of another kind.
  template <class Kind>
  const Kind* as() const {
    return kind() == Kind::kind ? static_cast<const Kind*>(options()) : nullptr;
  }
  /// The tensors that training changes by their gradients.
  const Tensors& weights() const;
  /// At first, its kind.
  std::string label() const;
  void set_label(std::string label) const;
  /// Under `CompileOptions::debug_layers`, a run stores such a layer's results and their gradients.
  bool is_debugged() const;
  void set_debugged(bool is_debugged) const;
  /// That of the last graph that was compiled with it.
  std::optional<Device> device() const;

 private:
  friend struct detail::Access;
  Layer() = default;
  Layer(std::string_view kind, const void* options);
  const void* options() const;

  std::shared_ptr<detail::LayerState> state_;
};

}  // namespace treadle::graph
TREADLE_PUBLIC_END
