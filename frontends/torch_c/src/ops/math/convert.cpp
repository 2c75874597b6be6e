#include "families/convert.h"

#include "compute.h"

namespace treadle::torch {
namespace {

Tensor converted(const Tensor& self, int device, Type type, bool copy) {
  if (!copy && type == self.type() && device == self.device()) return self;
  const DeviceScope scope(device);
  // The engine moves the elements when an op on the other device first reads them.
  return pointwise({self}, to_dtype(type), [](const Array& x) { return x; });
}

}  // namespace

Tensor ops::clone(const Tensor& self) {
  // The copy shares the array until one of them is written, unless that would keep more alive.
  return converted(self, self.device(), self.type(), true);
}

Tensor ops::contiguous(const Tensor& self) {
  if (self.geometry().is_contiguous()) return self;
  return compute({self}, [](const Array& x) { return contiguous(x); });
}

Tensor ops::to(const Tensor& self, int device, Type dtype, bool /*non_blocking*/, bool copy) {
  return converted(self, device, dtype, copy);
}
Tensor ops::to(const Tensor& self, const Options& options, bool /*non_blocking*/, bool copy) {
  return converted(self, options.device.value_or(self.device()), options.type.value_or(self.type()),
                   copy);
}
Tensor ops::to(const Tensor& self, Type dtype, bool /*non_blocking*/, bool copy) {
  return converted(self, self.device(), dtype, copy);
}
Tensor ops::to(const Tensor& self, const Tensor& other, bool /*non_blocking*/, bool copy) {
  return converted(self, other.device(), other.type(), copy);
}
Tensor ops::to(const Tensor& self, int device) {
  return converted(self, device, self.type(), false);
}
Tensor ops::to(const Tensor& self, Type dtype) { return to(self, dtype, false, false); }

}  // namespace treadle::torch
