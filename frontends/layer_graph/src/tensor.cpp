#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>

#include "tensor_state.h"
#include "treadle/nn/linear.h"
#include "treadle/ops.h"
#include "treadle/random.h"

namespace treadle::graph {
namespace {

std::atomic<Id> next_tensor_id{0};

std::atomic<std::uint64_t>& seeds() {
  static std::atomic<std::uint64_t> counter = [] {
    std::uint64_t entropy = 0;
    return getentropy(&entropy, sizeof entropy) == 0 ? entropy : std::uint64_t(getpid());
  }();
  return counter;
}

Tensor holding(const TensorDescriptor& descriptor, const Array& value) {
  Tensor tensor = Tensor::placeholder(descriptor);
  const Array stored = contiguous(astype(value, descriptor.dtype));
  eval({stored});
  state_of(tensor).value = stored;
  return tensor;
}

/// `numbers`, shaped to broadcast along one axis of `tensor`.
Array along_axis(const Tensor& tensor, const Tensor& numbers, int axis) {
  const Array values = numbers.value();
  if (values.size() == 1) return reshape(values, {});
  const int rank = static_cast<int>(tensor.shape().size());
  const int along = axis < 0 ? axis + rank : axis;
  require(along >= 0 && along < rank && values.size() == tensor.shape()[along], "quantization",
          {numbers, " needs one element, or one for each entry along axis ", axis, " of ", tensor});
  Shape shape(rank, 1);
  shape[along] = values.size();
  return reshape(values, shape);
}

bool holds_codes(Dtype dtype) {
  return dtype == Dtype::int8 || dtype == Dtype::uint8 || dtype == Dtype::int32;
}

void write_back(const Value& value, const Data& data, Dtype dtype) {
  if (void* out = Access::writable(data)) value.plain().copy_to(out, dtype);
}

}  // namespace

std::uint64_t mix(std::uint64_t a, std::uint64_t b) {
  const auto scatter = [](std::uint64_t bits) {  // SplitMix64.
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  };
  return scatter(scatter(a + 0x9e3779b97f4a7c15) + b);
}

void set_seed(std::uint64_t seed) { seeds() = mix(seed, 0); }
std::uint64_t next_seed() { return mix(seeds()++, 0); }

std::string Label::get() const {
  const std::lock_guard lock(mutex_);
  return text_;
}

void Label::set(std::string text) {
  const std::lock_guard lock(mutex_);
  text_ = std::move(text);
}

Data::Data(const void* bytes, std::size_t size, std::optional<Dtype> dtype,
           std::shared_ptr<const void> owner)
    : bytes_(const_cast<void*>(bytes)),
      size_(bytes != nullptr ? size : 0),
      dtype_(dtype),
      owner_(std::move(owner)) {}

Data::Data(void* bytes, std::size_t size, std::optional<Dtype> dtype,
           std::shared_ptr<const void> owner)
    : Data(static_cast<const void*>(bytes), size, dtype, std::move(owner)) {
  is_writable_ = true;
}

Data::Data(Array array) : size_(array.nbytes()), dtype_(array.dtype()), array_(std::move(array)) {}

void Access::check(const Data& data, const Tensor& tensor, const Shape& shape, Dtype dtype) {
  require(data.dtype_.value_or(dtype) == dtype, "Data",
          {tensor, " needs ", dtype, ", got ", data.dtype_.value_or(dtype)});
  const std::size_t needed = element_count(shape) * size_of(dtype);
  require(data.size_ >= needed, "Data",
          {tensor, " needs ", needed, " bytes for shape ", shape, ", got ", data.size_});
}

Array Access::copy(const Data& data, const Shape& shape, Dtype dtype) {
  if (!data.array_ && dtype != Dtype::bool_) return Array::copy_of(data.bytes_, shape, dtype);
  const StreamScope scope(DeviceType::cpu);
  Array value = data.array_ ? *data.array_ : Array::copy_of(data.bytes_, shape, Dtype::uint8) != 0;
  if (value.size() > element_count(shape))
    value = slice(flatten(value), {0}, {element_count(shape)});
  value = reshape(value, shape);
  eval({value});
  return value;
}

void TensorDescriptor::validate() const {
  constexpr double most_elements = 0x1p48;
  double elements = 1;
  for (const Index length : shape) elements *= static_cast<double>(std::max<Index>(length, 0));
  require(!shape.empty() && shape.size() <= max_tensor_rank && elements > 0 &&
              elements <= most_elements,
          "Tensor",
          {"a shape has 1 to ", max_tensor_rank,
           " positive lengths and at most 2^48 elements, got ", shape});
  require(!is_complex(dtype), "Tensor", {"the dtype must not be complex"});
  const Shape& lengths = sequence_lengths;
  if (lengths.empty()) return;
  const auto fits = [&](Index length) { return length > 0 && length <= shape[1]; };
  require(shape.size() >= 2 && std::ssize(lengths) == shape[0] &&
              std::all_of(lengths.begin(), lengths.end(), fits),
          "Tensor",
          {"each sequence of shape ", shape, " needs a positive length that fits, got ", lengths});
  require(!sorted_sequences || std::is_sorted(lengths.begin(), lengths.end(), std::greater()),
          "Tensor", {"sorted sequences have the longest first, got lengths ", lengths});
}

detail::TensorState::TensorState(TensorDescriptor described)
    : id(next_tensor_id++), descriptor(std::move(described)) {
  label.set(joined({"data", id}));
}

bool detail::TensorState::borrows(const void* address) const {
  return borrowed && address != nullptr && address == Access::address(*borrowed);
}

void detail::TensorState::overwrite(Value given, std::shared_ptr<const Delivery> delivery) {
  value = std::move(given);
  written_with = std::move(delivery);
  is_learned = false;
  fed.reset();
}

detail::TensorState& state_of(const Tensor& tensor) {
  if (!tensor) fail("Tensor", {"a tensor is missing"});
  return *Access::pointer(tensor);
}

std::optional<Value> own_value(const Tensor& tensor) {
  const detail::TensorState& state = state_of(tensor);
  if (state.value) return state.value;
  if (state.recall) return state.recall();
  if (state.borrowed) return Access::copy(*state.borrowed, tensor.shape(), tensor.dtype());
  return std::nullopt;
}

std::optional<Value> settled_value(const Tensor& tensor) {
  detail::TensorState& state = state_of(tensor);
  if (!state.value && state.borrowed) state.value = own_value(tensor);
  return own_value(tensor);
}

std::optional<Value> current_value(const Tensor& tensor) {
  const detail::TensorState& state = state_of(tensor);
  return state.fed && !state.is_learned ? state.fed : own_value(tensor);
}

void check_writable(const Data& out, const Tensor& tensor, const Shape& shape) {
  Access::check(out, tensor, shape, tensor.dtype());
  require(Access::writable(out) != nullptr, "Data", {"the data for ", tensor, " is read-only"});
}

Tensor Tensor::placeholder(const TensorDescriptor& descriptor) {
  descriptor.validate();
  return Access::adopt<Tensor>(std::make_shared<detail::TensorState>(descriptor));
}

Tensor Tensor::of(const Array& value) {
  const Array shaped = atleast_1d(value);
  return holding({shaped.shape(), shaped.dtype()}, shaped);
}

Tensor Tensor::filled(const TensorDescriptor& descriptor, const Scalar& value) {
  descriptor.validate();
  const StreamScope scope(DeviceType::cpu);
  return holding(descriptor, full(descriptor.shape, Array(value, descriptor.dtype)));
}

Tensor Tensor::random(const TensorDescriptor& descriptor, Initializer initializer) {
  descriptor.validate();
  const auto& [shape, dtype, lengths, is_sorted] = descriptor;
  require(is_floating(dtype), "Tensor", {"random values need a floating dtype, got ", dtype});
  const StreamScope scope(DeviceType::cpu);
  const Array key = treadle::random::key(next_seed());
  const Index size = element_count(shape);
  const Index fans = size / shape[0] + (shape.size() > 1 ? size / shape[1] : size);
  const double deviation = std::sqrt(2 / static_cast<double>(fans));
  const double limit = std::sqrt(3) * deviation;
  switch (initializer) {
    case Initializer::uniform:
      return holding(descriptor, treadle::random::uniform(0, 1, shape, dtype, key));
    case Initializer::glorot_uniform:
      return holding(descriptor, treadle::random::uniform(-limit, limit, shape, dtype, key));
    case Initializer::xavier:
      return holding(descriptor, treadle::random::normal(shape, dtype, 0, deviation, key));
  }
  fail("Tensor", {"there is no initializer ", static_cast<int>(initializer)});
}

Tensor Tensor::borrowing(const TensorDescriptor& descriptor, const Data& data) {
  Tensor tensor = placeholder(descriptor);
  Access::check(data, tensor, descriptor.shape, descriptor.dtype);
  state_of(tensor).borrowed = data;
  return tensor;
}

Tensor Tensor::clone() const {
  const Turn turn;
  Tensor copy = placeholder(descriptor());
  copy.set_label(label());
  state_of(copy).value = current_value(*this);
  return copy;
}

std::uint64_t Tensor::id() const { return state_of(*this).id; }
const TensorDescriptor& Tensor::descriptor() const { return state_of(*this).descriptor; }
std::string Tensor::label() const { return state_of(*this).label.get(); }
void Tensor::set_label(std::string label) const { state_of(*this).label.set(std::move(label)); }

std::optional<Device> Tensor::device() const {
  const Turn turn;
  return state_of(*this).device;
}

OptionalArray Tensor::value_if_any() const {
  const Turn turn;
  const std::optional<Value> held = current_value(*this);
  if (!held) return std::nullopt;
  const StreamScope scope(device().value_or(Device{}));
  return held->plain();
}

Array Tensor::value() const {
  OptionalArray held = value_if_any();
  if (!held) fail("Tensor", {*this, " has no value"});
  return *std::move(held);
}

void Tensor::read(const Data& out) const {
  const Array held = value();
  check_writable(out, *this, held.shape());
  held.copy_to(Access::writable(out), dtype());
}

void Tensor::write(const Data& data) const {
  Access::check(data, *this, shape(), dtype());
  const Turn turn;
  state_->overwrite(Access::copy(data, shape(), dtype()), std::make_shared<Delivery>());
}

void Tensor::bind(const Data& data) const {
  std::unique_ptr<Data> replaced;  // Its owner may run any code, and so is released after the turn.
  const Turn turn;
  write(data);
  if (state_->borrowed) replaced = std::make_unique<Data>(*state_->borrowed);
  state_->borrowed = data;
}

void Tensor::synchronize() const {
  const Turn turn;
  const detail::TensorState& state = state_of(*this);
  const StreamScope scope(state.device.value_or(Device{}));
  if (state.value && state.borrowed && (state.is_learned || !state.fed))
    write_back(*state.value, *state.borrowed, dtype());
  for (std::size_t i = 0; i < state.borrowed_optimizer_state.size(); ++i) {
    const Data& data = state.borrowed_optimizer_state[i];
    const Dtype wide = optimizer_state_dtype(*this);
    write_back(state.optimizer_state[i], data, Access::declares_dtype(data, wide) ? wide : dtype());
  }
}

bool Tensor::is_updatable() const {
  const Turn turn;
  return state_of(*this).is_updatable;
}

void Tensor::set_updatable(bool is_updatable) const {
  const Turn turn;
  state_of(*this).is_updatable = is_updatable;
}

Arrays Tensor::optimizer_state() const {
  const Turn turn;
  const StreamScope scope(device().value_or(Device{}));
  Arrays arrays;
  for (const Value& value : state_->optimizer_state) arrays.push_back(value.plain());
  return arrays;
}

void Tensor::bind_optimizer_state(const std::vector<Data>& state) const {
  require(is_floating(dtype()), "Tensor", {*this, " cannot be trained"});
  const Turn turn;
  const StreamScope scope(DeviceType::cpu);
  const Dtype wide = optimizer_state_dtype(*this);
  std::vector<Value> values;
  for (const Data& data : state) {
    const Dtype given = Access::declares_dtype(data, wide) ? wide : dtype();
    Access::check(data, *this, shape(), given);
    values.emplace_back(astype(Access::copy(data, shape(), given), wide));
    eval({values.back().array});
  }
  state_->optimizer_state = std::move(values);
  state_->borrowed_optimizer_state = state;
  state_->optimizer_rule.reset();
}

Tensor Tensor::quantized(Dtype target, const Tensor& scale, const Tensor& zero_point,
                         int axis) const {
  require(is_floating(dtype()) && holds_codes(target), "quantization",
          {"needs a floating tensor and int8, uint8 or int32, got ", *this, " and ", target});
  const StreamScope scope(DeviceType::cpu);
  const Array scales = along_axis(*this, scale, axis);
  require(all(isfinite(scales) & (scales != 0)).item<bool>(), "quantization",
          {"each scale must be finite, and not zero"});
  TensorDescriptor described = descriptor();
  described.dtype = target;
  return holding(described, nn::quantize_to_integers(value(), scales,
                                                     along_axis(*this, zero_point, axis), target));
}

Tensor Tensor::dequantized(const Tensor& scale, const Tensor& zero_point, int axis) const {
  require(holds_codes(dtype()), "quantization", {*this, " must be int8, uint8 or int32"});
  const StreamScope scope(DeviceType::cpu);
  TensorDescriptor described = descriptor();
  described.dtype = Dtype::float32;
  return holding(described, nn::dequantize_integers(value(), along_axis(*this, scale, axis),
                                                    along_axis(*this, zero_point, axis)));
}

}  // namespace treadle::graph
