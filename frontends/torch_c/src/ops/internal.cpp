// Ops that PyTorch has for its own machinery: batched tensors, tensors without data, and its tests.

#include "families/internal.h"

#include "dispatch.h"
#include "ops/math/elements.h"

namespace treadle::torch {
namespace {

// A tensor whose elements only `extension` knows.
Tensor hollow(const Shape& sizes, Dtype dtype, std::shared_ptr<const Extension> extension) {
  count_of(sizes);
  Tensor tensor(std::make_shared<Storage>(zeros({0}, dtype)), Geometry::contiguous(sizes), dtype);
  tensor.body().extension = std::move(extension);
  return tensor;
}

// Sizes and a dtype alone. As in PyTorch 1.7.1, only `add` takes it.
class Meta final : public Extension {
 public:
  const char* kind() const override { return "meta"; }

  bool intercept(const Operator& op, const Value* arguments, Value& result) const override {
    if (std::string_view(op.kernel_name) != "add" || op.form != Form::function) return false;
    const Tensor& a = arguments[0].to_tensor();
    const Tensor& b = arguments[1].to_tensor();
    const Shape sizes = broadcast_shapes(a.sizes(), b.sizes());
    result = Value(hollow(sizes, result_type({a, b}), std::make_shared<Meta>()));
    return true;
  }
};

// Hides the first dimension of `whole`, which may itself be batched at a lower level. An op runs
// on each example in turn.
class Batched final : public Extension {
 public:
  Batched(Tensor examples, Index nesting) : whole(std::move(examples)), level(nesting) {}

  const char* kind() const override { return "batched"; }
  bool intercept(const Operator& op, const Value* arguments, Value& result) const override;

  Tensor whole;
  Index level;
};

const Batched* batch_of(const Tensor& tensor) {
  if (!tensor.is_defined()) return nullptr;
  return dynamic_cast<const Batched*>(tensor.body().extension.get());
}

Tensor batched(const Tensor& whole, Index level) {
  const Shape sizes(whole.sizes().begin() + 1, whole.sizes().end());
  return hollow(sizes, whole.dtype(), std::make_shared<Batched>(whole, level));
}

// These go through the registry, since their tensors may be batched at other levels.

Tensor call_for_tensor(std::string_view name, const Value::Items& arguments) {
  return call(name, arguments).to_tensor();
}

Tensor moved(const Tensor& self, Index from, Index to) {
  return call_for_tensor("movedim", {Value(self), Value(from), Value(to)});
}

// The batch of the highest level among the values, or `found` if there is none higher.
const Batched* innermost(std::span<const Value> values, const Batched* found) {
  for (const Value& value : values) {
    if (value.tag() == Value::Tag::list) found = innermost(value.items(), found);
    const Batched* batch =
        value.tag() == Value::Tag::tensor ? batch_of(value.to_tensor()) : nullptr;
    if (batch != nullptr && batch->level > found->level) found = batch;
  }
  return found;
}

Value::Items example_of(std::span<const Value> values, const Batched& leader, Index example) {
  Value::Items chosen(values.begin(), values.end());
  for (Value& value : chosen) {
    if (value.tag() == Value::Tag::list)
      value = Value::list(example_of(value.items(), leader, example));
    const Batched* batch =
        value.tag() == Value::Tag::tensor ? batch_of(value.to_tensor()) : nullptr;
    if (batch == nullptr || batch->level != leader.level) continue;
    require(batch->whole.size(0) == leader.whole.size(0),
            "the batches of one level must be of one size, got {} and {}", batch->whole.size(0),
            leader.whole.size(0));
    value =
        Value(call_for_tensor("select", {Value(batch->whole), Value(Index{0}), Value(example)}));
  }
  return chosen;
}

// One result for each example, as one batched result.
Value stacked(const Value::Items& results, Index level) {
  if (results[0].tag() == Value::Tag::tensor)
    return Value(batched(call_for_tensor("stack", {Value::list(results)}), level));
  Value::Items parts;
  for (std::size_t i = 0; i < results[0].items().size(); ++i) {
    Value::Items part;
    for (const Value& result : results) {
      require(result.items().size() == results[0].items().size(),
              "the examples of a batch give different numbers of results");
      part.push_back(result.items()[i]);
    }
    parts.push_back(stacked(part, level));
  }
  return Value::list(std::move(parts));
}

bool Batched::intercept(const Operator& op, const Value* arguments, Value& result) const {
  if (std::string_view(op.kernel_name).ends_with("_batch_dim")) return false;
  require(op.form == Form::function, "an op that writes to a tensor does not take a batched one");
  const std::span<const Value> given(arguments, op.parameters.size());
  const Batched& leader = *innermost(given, this);
  require(leader.whole.size(0) > 0, "an op cannot run on an empty batch");
  Value::Items results;
  for (Index example = 0; example < leader.whole.size(0); ++example) {
    Value::Items chosen = example_of(given, leader, example);
    for (std::size_t i = 0; i < chosen.size(); ++i) {  // `call` wraps these numbers again.
      if (op.parameters[i].is_wrapped) chosen[i] = Value(chosen[i].to_tensor().item());
    }
    results.push_back(call(op, chosen.data()));
  }
  result = stacked(results, leader.level);
  return true;
}

}  // namespace

Tensor ops::_add_batch_dim(const Tensor& self, Index batch_dim, Index level) {
  constexpr Index levels = 64;
  require(self.dim() > 0, "a 0-d tensor has no dimension to make a batch of");
  const Batched* outer = batch_of(self);
  const Index lowest = outer != nullptr ? outer->level + 1 : 0;
  require(level >= lowest && level < levels, "the level must be from {} to {}, got {}", lowest,
          levels - 1, level);
  return batched(moved(self, batch_dim, 0), level);
}

Tensor ops::_remove_batch_dim(const Tensor& self, Index level, Index batch_size, Index out_dim) {
  const int dim = wrap_dim(out_dim, self.dim() + 1);
  const Batched* batch = batch_of(self);
  if (batch != nullptr && batch->level == level) return moved(batch->whole, 0, dim);
  if (batch != nullptr && batch->level > level)
    return batched(_remove_batch_dim(batch->whole, level, batch_size, dim + 1), batch->level);
  // It is the same for every example.
  Shape sizes = self.sizes();
  sizes.insert_at(0, batch_size);
  return moved(call_for_tensor("expand", {Value(self), Value(sizes)}), 0, dim);
}

Tensor ops::empty_meta(const Shape& size, const Options& options) {
  return hollow(size, options.dtype_or(), std::make_shared<Meta>());
}

Tensor ops::_test_optional_intlist(const Tensor& values, const std::optional<Shape>& addends) {
  if (!addends) return values;
  require(values.dim() == 1 && values.dtype() == Dtype::int32,
          "the values must be a vector of int32, got {} of sizes {}", values.dtype(),
          values.sizes());
  require(std::ssize(*addends) >= values.numel(), "{} values need as many addends, got {}",
          values.numel(), addends->size());
  const Array used = Array::copy_of(addends->data(), values.sizes(), Dtype::int64);
  return Tensor(values.array() + astype(used, Dtype::int32));
}

}  // namespace treadle::torch
