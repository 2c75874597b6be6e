#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/functions.h"
#include "graph/node.h"
#include "graph/recipe.h"

namespace treadle {

/// A primitive about to be computed. Its inputs are ready, and it must give each output a value.
struct Call {
  const Primitive& primitive;
  std::span<const Array> inputs;
  std::span<const Array> outputs;

  const Node& in(std::size_t i = 0) const { return node(inputs[i]); }
  Node& out(std::size_t i = 0) const { return node(outputs[i]); }
};

/// What a call cost, for the profiler.
struct Work {
  double operations = 0;  ///< Arithmetic, with a multiply-add as two. Zero if it is not counted.
  double bytes = 0;       ///< Of the operands, each read or written once.
};

/// One use of a primitive in a graph, as a transform sees it.
struct Site {
  PrimitivePtr primitive;
  Inputs inputs;
  /// The result, or the tuple of a primitive with several.
  Array output;

  std::span<const Array> results() const {
    return node(output).results.empty() ? std::span<const Array>(&output, 1) : node(output).results;
  }
  /// The same primitive on other inputs of the same shapes; a tuple gives a tuple.
  Array reapply(Inputs others) const;
  /// The same primitive with input `i` replaced.
  Array with(std::size_t i, const Array& other) const;
};

/// A tangent or cotangent for each input or output; nothing stands for zero.
using Partials = SmallVector<OptionalArray, 3>;
/// One for each input.
using Flags = SmallVector<bool, 8>;

/// What a node computes, with its attributes and its rules. Rules run on the node's stream.
///
/// A derivative may come in any shape and dtype that broadcast with the right ones: the transform
/// sums, broadcasts and converts it. Where a rule returns nothing, a derivative is taken of
/// `decompose`, and `vmap` loops over the batch.
class Primitive {
 public:
  Primitive() = default;
  Primitive(const Primitive&) = delete;
  Primitive& operator=(const Primitive&) = delete;
  virtual ~Primitive() = default;

  /// MLX's name for the op.
  virtual const char* name() const = 0;
  /// The function of an elementwise primitive, which the evaluator may fuse with its neighbours.
  virtual std::optional<Fn> function() const { return std::nullopt; }
  /// Gives the outputs their values if that takes no kernel, as for a view.
  virtual bool evaluate_directly(const Call& /*call*/) const { return false; }

  /// Throws, as a node is built, what computing it is already sure to throw.
  virtual void check_known_values(const Inputs& /*inputs*/) const {}

  /// By default, every input is read and every output written.
  virtual Work work(const Call& call) const;

  /// False if every derivative is zero.
  virtual bool is_differentiable() const { return true; }
  virtual std::optional<Partials> vjp(const Site& site, const Partials& cotangents,
                                      const Flags& wanted) const;
  virtual std::optional<Partials> jvp(const Site& site, const Partials& tangents) const;
  /// `inputs` that are `batched` have a new first axis, and so do all results.
  virtual std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                                     const Flags& batched) const;
  /// The same results from simpler ops. By default, throws that there is no derivative.
  virtual Arrays decompose(const Inputs& inputs) const;
  /// How to export this use. By default, throws that it cannot be exported.
  virtual Recipe recipe(const Site& site) const;
  /// Whether the recipe also holds for inputs of other shapes.
  virtual bool adapts_to_shapes() const { return false; }
};

/// The lazy arrays of a primitive with several results.
Arrays make_arrays(std::span<const Spec> specs, PrimitivePtr primitive, Inputs inputs,
                   Stream stream);
/// The arrays of a new tuple. Call it once.
Arrays outputs_of(const Array& tuple);

/// Takes result `index` out of a tuple.
struct Output final : Primitive {
  explicit Output(std::size_t result) : index(result) {}
  const char* name() const override { return "Output"; }
  bool evaluate_directly(const Call& call) const override;
  bool adapts_to_shapes() const override { return true; }

  std::size_t index;
};

/// Computes the primitives of one kind of device.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual int device_count() const = 0;
  /// Why there is no device, as a clause.
  virtual std::string absence() const { return {}; }
  virtual DeviceProperties properties() const = 0;

  /// Computes the call, or queues it. False if it is left to the CPU, which refuses nothing.
  virtual bool run(const Call& call) const = 0;
  /// Computes calls that the planner has joined, as if one after the other. Outputs that only later
  /// ones read may stay without memory. False, with nothing changed, if they must run one by one.
  virtual bool run_together(std::span<const Call> /*calls*/) const { return false; }
  /// Starts all that is queued. It ends each schedule.
  virtual void submit() const noexcept {}
  /// Waits for all that is queued.
  virtual void wait() const noexcept {}
  /// The first error in queued work that nobody has been given yet.
  virtual std::exception_ptr take_unreported() const { return nullptr; }
};

/// For use while the library loads. `backend` must live for ever.
void register_backend(DeviceType type, const Backend* backend) noexcept;
/// Null if there is none.
const Backend* backend_for(DeviceType type);

}  // namespace treadle
