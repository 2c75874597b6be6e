#include "families/autograd.h"

#include "graph.h"
#include "mutation.h"

namespace treadle::torch {

Tensor ops::detach(const Tensor& self) { return detached(self); }

void ops::detach_(const Tensor& self) {
  require(!self.body().base.is_defined(), "a view cannot be detached in place; use detach");
  self.body().edge = {};
  self.body().collects_grad = false;
}

Tensor ops::data(const Tensor& self) { return unversioned(self); }

Tensor ops::grad(const Tensor& self) { return self.body().grad; }

void ops::requires_grad_(const Tensor& self, bool requires_grad) {
  require(requires_grad || is_leaf(self),
          "only a leaf can stop requiring grad; use detach for other tensors");
  torch::set_requires_grad(self, requires_grad);
}

void ops::set_requires_grad(const Tensor& self, bool requires_grad) {
  torch::set_requires_grad(self, requires_grad);
}

}  // namespace treadle::torch
