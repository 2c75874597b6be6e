#include "ops/matmul.h"

#include "backends/cpu/product.h"

namespace treadle::cpu {
namespace {

Product dense_product(const char* op, const Call& call) {
  return {op, {call.inputs[0], false}, {call.inputs[1], true}, call.in().shape.back()};
}

void matmul(const Matmul& op, const Call& call) {
  Product product = dense_product("matmul", call);
  product.addend = op.has_addend ? &call.in(2) : nullptr;
  product.alpha = op.alpha;
  product.beta = op.beta;
  multiply(call.out(), product);
}

void gather_matmul(const GatherMatmul& /*op*/, const Call& call) {
  Product product = dense_product("gather_mm", call);
  product.a_indices = &call.in(2);
  product.b_indices = &call.in(3);
  multiply(call.out(), product);
}

}  // namespace

void add_matmul(Routines& routines) {
  routines.add<Matmul, matmul>();
  routines.add<GatherMatmul, gather_matmul>();
}

}  // namespace treadle::cpu
