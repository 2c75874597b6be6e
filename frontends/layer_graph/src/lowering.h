#pragma once

// From layers to the engine's ops. Each file `layers_*.cpp` has, for each of its kinds, a
// `describe` that lists the options and a `lower` that builds the results.

#include <atomic>
#include <span>

#include "batch_axes.h"
#include "fields.h"

namespace treadle::graph {

struct Node {
  Layer layer;
  Tensors sources;
  Tensors results;
  bool is_frozen = false;
  /// Counts nodes as they are made, so that a node follows those of its sources.
  std::uint64_t serial = 0;
};

/// What the nodes of one pass read and write.
struct Environment {
  Values values;
  /// The next values of running statistics and the like.
  Values changes;
  /// The packing in which a layer first asked for a weight.
  std::map<Id, Shape> filters;
  bool is_training = false;
  /// The randomness: a key that differs for each pass, and a seed for layers that have none.
  OptionalArray pass_key;
  std::uint64_t seed = 0;
  BatchCut batch = {};
};

/// One node, as its layer sees it. In a smaller batch, values are smaller than their tensors.
class LayerStep {
 public:
  LayerStep(Environment& environment, const Node& node, std::size_t position)
      : environment_(&environment), node_(&node), position_(position) {}

  /// Throws with the layer's name and the sources' shapes.
  [[noreturn]] void refuse(Pieces pieces) const;
  void check(bool condition, Pieces pieces) const {
    if (!condition) refuse(pieces);
  }
  void expect_sources(std::size_t least, std::size_t most) const;
  void expect_rank(std::size_t source, int least, int most) const;

  bool is_training() const { return environment_->is_training; }
  std::size_t source_count() const { return node_->sources.size(); }
  const Tensor& declared(std::size_t source) const { return node_->sources[source]; }
  const Value& value(std::size_t source) const;
  /// The only source, which must be floating.
  const Value& only_floating() const;
  /// The only source, as a floating (batch, height, width, channels).
  Array only_image() const;
  /// An integer source for indexing, in which a negative number is out of bounds.
  Array indices(std::size_t source) const;
  /// The shape of the first result in this batch. Not for a node that is being made.
  Shape result_shape() const { return environment_->batch.shape_of(node_->results[0]); }
  /// `axis` of a source, counted from the start.
  int axis(Index axis, std::size_t source = 0) const;

  Array weight(const Tensor& tensor, const Shape& shape) const;
  OptionalArray optional_weight(const Tensor& tensor, Index size) const;
  /// A weight of (outputs, inputs, height, width), channels-last.
  Array filter(const Tensor& tensor, const Shape& shape) const;
  /// `weight`, after the changes that earlier nodes have made to it.
  Array latest(const Tensor& tensor, const Shape& shape) const;
  void change(const Tensor& tensor, const Array& next) const;

  /// Gives the thread a random key for this node and this pass while it lives.
  class Draws {
   public:
    explicit Draws(const LayerStep& step, std::optional<std::uint64_t> seed = {});
    ~Draws();
    Draws(const Draws&) = delete;
    Draws& operator=(const Draws&) = delete;

   private:
    Array outer_key_;
  };

 private:
  Environment* environment_;
  const Node* node_;
  std::size_t position_;
};

using Results = std::vector<Value>;
/// The results of a node whose sources and weights have values in `environment`.
Results lower_node(Environment& environment, const Node& node, std::size_t position);

/// The functions of one kind of layer, with the type of its options erased.
struct Kind {
  std::string_view name;
  /// A copy of the options, or the defaults for null.
  void* (*make)(const void* options);
  void (*destroy)(void* options);
  void (*describe)(void* options, Fields& fields);
  Results (*lower)(const void* options, const LayerStep& step);
};
template <class K, void (*Describe)(K&, Fields&), Results (*Lower)(const K&, const LayerStep&)>
constexpr Kind kind{
    K::kind,
    [](const void* given) -> void* {
      return given != nullptr ? new K(*static_cast<const K*>(given)) : new K;
    },
    [](void* options) { delete static_cast<K*>(options); },
    [](void* options, Fields& fields) { Describe(*static_cast<K*>(options), fields); },
    [](const void* options, const LayerStep& step) {
      return Lower(*static_cast<const K*>(options), step);
    }};

std::span<const Kind> elementwise_kinds();
std::span<const Kind> axis_kinds();
std::span<const Kind> image_kinds();
std::span<const Kind> normalization_kinds();
std::span<const Kind> sequence_kinds();
std::span<const Kind> loss_kinds();

struct detail::LayerState {
  Id id = 0;
  const Kind* kind = nullptr;
  std::unique_ptr<void, void (*)(void*)> options{nullptr, nullptr};
  Record record;
  Tensors weights;
  /// Its other tensors.
  Tensors untrained;
  Label label;
  std::atomic<bool> is_debugged = false;
  /// Needs a turn.
  std::optional<Device> device;
};
inline detail::LayerState& state_of(const Layer& layer) { return *Access::pointer(layer); }
inline bool is_loss(const Layer& layer) { return layer.as<Loss>() || layer.as<YoloLoss>(); }

// What several files share.

void describe_activation(Activation& activation, Fields& fields, const std::string& prefix);
Array activate(const Activation& activation, const Array& x);
/// `held` in `shape`. It has those elements already, or else those of `whole`, which are cut.
Array batch_part(const Array& held, const Shape& whole, const Shape& shape);
/// Whether the layer maps the last axis of a source of `shape`, and not all after the first.
bool maps_last_axis(const FullyConnected& layer, const Shape& shape);
/// The shape in which label weights of `shape` broadcast to `predictions`, or none.
Shape label_weights_shape(const Shape& shape, const Shape& predictions);
/// The engine needs an epsilon above zero.
inline double positive(double epsilon) { return epsilon > 0 ? epsilon : DBL_MIN; }

}  // namespace treadle::graph
