#include "treadle/array.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "graph/evaluator.h"
#include "graph/node.h"
#include "graph/transfer.h"
#include "kernels/reader.h"
#include "runtime/device_memory.h"
#include "runtime/releases.h"

namespace treadle {
namespace {

Array scalar_array(const Scalar& value, Dtype dtype) {
  require(value.fits(dtype), "array", "{} does not fit in {}", value, dtype);
  Array array = make_uninitialized({}, dtype);
  value.store(dtype, node(array).data);
  return array;
}

const Array& evaluated(const Array& array) {
  if (!array.is_evaluated()) evaluate({&array, 1});
  return array;
}

}  // namespace

Array::Array(const Scalar& value, std::optional<Dtype> dtype)
    : Array(scalar_array(value, dtype ? *dtype : value.default_dtype())) {}

Array Array::copy_of(const void* data, const Shape& shape, Dtype dtype) {
  checked_count("array", shape);
  Array array = make_uninitialized(shape, dtype);
  if (array.size() > 0) std::memcpy(node(array).data, data, array.nbytes());
  return array;
}

Array Array::from_counted(const void* data, Index count, const std::optional<Shape>& shape,
                          Dtype dtype) {
  if (!shape) return copy_of(data, {count}, dtype);
  require(checked_count("array", *shape) == count, "array", "{} values do not fill shape {}", count,
          *shape);
  return copy_of(data, *shape, dtype);
}

Array Array::view_of(const void* data, const Shape& shape, const Strides& strides, Dtype dtype,
                     std::shared_ptr<const void> owner) {
  require(strides.size() == shape.size(), "array", "strides {} do not match shape {}", strides,
          shape);
  const Index count = checked_count("array", shape);
  if (count == 0) return make_uninitialized(shape, dtype);
  Array array = make_uninitialized({}, dtype);
  Node& view = node(array);
  view.shape = shape;
  view.size = count;
  view.strides = strides;
  view.data = static_cast<char*>(const_cast<void*>(data));
  const Reach reach = reach_of(shape, strides);
  const auto item = static_cast<Index>(size_of(dtype));
  view.buffer = Buffer::borrow(view.data + reach.lowest * item, reach.length() * item,
                               delayed_owner(std::move(owner)));
  return array;
}

Index Array::shape(int axis) const { return shape()[normalize_axis("shape", axis, ndim())]; }

bool Array::is_evaluated() const {
  const Node& held = node(*this);
  return held.state.load(std::memory_order_acquire) == State::ready &&
         (!held.buffer.is_on_device() || DeviceMemory::instance()->is_settled(held.buffer));
}

const void* Array::data() const { return host_address(node(evaluated(*this))); }
const Strides& Array::strides() const { return node(evaluated(*this)).strides; }

Scalar Array::scalar() const {
  require(size() == 1, "item", "only an array of one element is a scalar, got shape {}", shape());
  return Scalar::load(dtype(), on_host(evaluated(*this)).data());
}

void Array::copy_to(void* out, Dtype out_dtype) const {
  const Array source = on_host(evaluated(*this));
  const kernels::Reader reader(source.data(), dtype(), shape(), strides());
  const kernels::Writer writer(out, out_dtype);
  const kernels::Loop cast = kernels::active().elementwise->cast(out_dtype, dtype());
  constexpr Index tile = 1024;
  std::uint64_t buffers[2][tile];
  for (Index start = 0; start < size(); start += tile) {
    const Index count = std::min(tile, size() - start);
    if (out_dtype == dtype() && dtype() != Dtype::bool_) {
      std::memcpy(static_cast<char*>(out) + start * itemsize(),
                  reader.elements(start, count, buffers[0]), count * itemsize());
    } else {
      cast(buffers[1], reader.lanes(start, count, buffers[0]), nullptr, nullptr, count);
      writer.write(start, count, buffers[1]);
    }
  }
}

}  // namespace treadle
