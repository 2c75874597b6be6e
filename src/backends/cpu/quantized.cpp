#include "ops/quantized/quantized.h"

#include "backends/cpu/matmul_operands.h"

namespace treadle::cpu {
namespace {

constexpr Index tile = 4096;

template <class T>
void quantize_affine(Packing packing, const Call& call) {
  const Reader in = reader(call.in());
  allocate(call.out(0));
  auto* codes = reinterpret_cast<std::uint32_t*>(call.out(0).data);
  const Writer scales = writer(call.out(1));
  const Writer biases = writer(call.out(2));
  parallel_ranges(ceil_div(call.in().size, tile), 16 * tile, [&](Index begin, Index end) {
    Scratch scratch;
    T* buffer = scratch.take<T>(tile);
    T* group_scales = scratch.take<T>(tile / packing.group_size);
    T* group_biases = scratch.take<T>(tile / packing.group_size);
    for (Index start = begin * tile; start < end * tile; start += tile) {
      const Index count = std::min(tile, call.in().size - start);
      kernels::active().quantize->of<T>().affine(codes + start / 32 * packing.bits, group_scales,
                                                 group_biases, in.lanes(start, count, buffer),
                                                 count, packing.bits, packing.group_size);
      scales.write(start / packing.group_size, count / packing.group_size, group_scales);
      biases.write(start / packing.group_size, count / packing.group_size, group_biases);
    }
  });
}

void quantize_minifloats(Packing packing, const Call& call) {
  const Reader in = reader(call.in());
  allocate(call.out(0));
  allocate(call.out(1));
  auto* codes = reinterpret_cast<std::uint32_t*>(call.out(0).data);
  auto* scales = reinterpret_cast<std::uint8_t*>(call.out(1).data);
  parallel_ranges(ceil_div(call.in().size, tile), 16 * tile, [&](Index begin, Index end) {
    Scratch scratch;
    auto* buffer = scratch.take<float>(tile);
    for (Index start = begin * tile; start < end * tile; start += tile) {
      const Index count = std::min(tile, call.in().size - start);
      kernels::active().quantize->single.minifloat(
          codes + start / 32 * packing.bits, scales + start / packing.group_size,
          in.lanes(start, count, buffer), count, packing.bits, packing.coding);
    }
  });
}

void quantize(const Quantize& op, const Call& call) {
  if (op.packing.coding != Coding::affine) return quantize_minifloats(op.packing, call);
  visit_precision(call.in().dtype, [&]<class T>(T) { quantize_affine<T>(op.packing, call); });
}

void dequantize(const Dequantize& op, const Call& call) {
  const MatmulOperand matrices(call.inputs, op.packing, true);
  const Index columns = call.out().shape.back();
  const Index rows = call.out().shape[matrices.batch().size()];
  const Writer out = writer(call.out());
  visit_precision(call.out().dtype, [&]<class T>(T) {
    parallel_ranges(call.out().size / columns, 4 * columns, [&](Index begin, Index end) {
      Scratch scratch;
      T* buffer = scratch.take<T>(columns);
      for (Index row = begin; row < end; ++row) {
        T* values = out.target(row * columns, buffer);
        kernels::active().matmul->of<T>().read(values, matrices.matrix(row / rows), row % rows, 0,
                                               columns);
        out.write(row * columns, columns, values);
      }
    });
  });
}

}  // namespace

void add_quantized(Routines& routines) {
  routines.add<Quantize, quantize>();
  routines.add<Dequantize, dequantize>();
}

}  // namespace treadle::cpu
