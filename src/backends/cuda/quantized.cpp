#include "ops/quantized/quantized.h"

#include <algorithm>

#include "backends/cuda/backend.h"

namespace treadle::cuda {
namespace {

// With more rows, it pays to write the matrix out and multiply densely.
constexpr Index most_streamed_rows = 32;
constexpr int warps_of_a_full_grid = 8;

struct Parts {
  Packing packing;
  View words;
  View scales;
  View biases;

  std::string format() const {
    return instance("Format", {scales.dtype, packing.bits, packing.group_size});
  }
  Index columns() const { return scales.length(-1) * packing.group_size; }
  Codes read_by(Launch& launch) const {
    return {launch.reads(words), launch.reads(scales), launch.reads(biases)};
  }
};

void require_kernels_for(Packing packing) {
  if (packing.coding == Coding::affine && packing.group_size < 32) throw Unsupported();
}

Parts parts_of(std::span<const Array> arrays, Packing packing) {
  const auto at = [&](std::size_t i) {
    return i < packing.parts() ? dense(on_device(node(arrays[i]))) : View{};
  };
  return {packing, at(0), at(1), at(2)};
}

void quantize(const Quantize& op, const Call& call) {
  require_kernels_for(op.packing);
  const View values = dense(on_device(call.in()));
  const auto at = [&](std::size_t i) {
    return i < call.outputs.size() ? allocate_on_device(call.out(i)) : View{};
  };
  const Parts w{op.packing, at(0), at(1), at(2)};
  Launch launch;
  launch.run(
      kernel("codes", "quantize", {w.format(), values.dtype}), threads(w.scales.size()),
      CodingParameters{{launch.writes(w.words), launch.writes(w.scales), launch.writes(w.biases)},
                       launch.reads(values),
                       w.scales.size()});
}

void decode(const View& out, const Parts& w) {
  Launch launch;
  launch.run(kernel("codes", "dequantize", {w.format(), out.dtype}), threads(out.size() / 8),
             CodingParameters{w.read_by(launch), launch.writes(out), out.size() / 8});
}

void dequantize(const Dequantize& op, const Call& call) {
  require_kernels_for(op.packing);
  decode(allocate_on_device(call.out()), parts_of(call.inputs, op.packing));
}

// The warps that share out `rounds` most evenly, of those that leave the GPU about full.
int warps_for(Index rounds, Index blocks) {
  const Index most =
      blocks < 2 * driver().multiprocessors ? most_quantized_warps : warps_of_a_full_grid;
  return static_cast<int>(ceil_div(rounds, ceil_div(rounds, most)));
}

// Each of `entries` multiplies `rows` rows of `x` by the transpose of one matrix.
void multiply_streamed(const View& out, const View& x, const Parts& w, Index entries, Index rows,
                       const View& x_numbers, const View& w_numbers) {
  const auto& [group_size, bits, coding] = w.packing;
  const Index depth = x.length(-1);
  const int height = power_of_two(rows, 1, 4);
  const Index row_groups = ceil_div(rows, height);
  const Index column_groups = ceil_div(out.length(-1), quantized_lines);
  const Index blocks = entries * row_groups * column_groups;
  const bool uses_blocks = is_half(x.dtype) && coding == Coding::affine &&
                           (bits == 4 || bits == 8) && depth < Index{1} << 26;
  const int run = std::min(group_size / 2, 128 / bits);
  constexpr int most_threads = most_quantized_warps * warp_size;
  const Kernel& product = uses_blocks ? kernel("quantized_matmul", "multiply_codes_in_blocks",
                                               {w.format(), x.dtype, height, run}, most_threads)
                                      : kernel("quantized_matmul", "multiply_codes",
                                               {w.format(), x.dtype, height}, most_threads);
  const int warps = uses_blocks ? warps_for(ceil_div(depth, 16 * run), blocks) : quantized_lines;
  Launch launch;
  launch.run(
      product, {dimensions(blocks), dimensions(warp_size, warps)},
      QuantizedProductParameters{
          launch.reads(x), w.read_by(launch), launch.writes(out), launch.reads<Index>(x_numbers),
          launch.reads<Index>(w_numbers), rows, depth, out.length(-1), depth * bits / 8,
          w.scales.length(-1) * w.scales.item_size(), divisor(row_groups), divisor(column_groups)});
}

void quantized_matmul(const QuantizedMatmul& op, const Call& call) {
  require_kernels_for(op.packing);
  if (call.in(0).size == 0 || call.in(1).size == 0) throw Unsupported();
  const View x = on_device(call.in(0));
  const Parts w = parts_of(call.inputs.subspan(1), op.packing);
  const View out = allocate_on_device(call.out());
  const Shape batch = part(out.shape, 0, -2);
  const Node& x_indices = call.in(call.inputs.size() - 2);
  const Node& w_indices = node(call.inputs.back());
  const auto count_of = [](const View& view) { return element_count(part(view.shape, 0, -2)); };
  const char* const picker = "gather_qmm";

  if (op.transpose && op.gathered && x.length(-2) <= most_streamed_rows) {
    const View x_numbers = checked_numbers(picker, x_indices, batch, 0, count_of(x));
    const View w_numbers = checked_numbers(picker, w_indices, batch, 0, count_of(w.words));
    return multiply_streamed(out, dense(x), w, count_of(out), x.length(-2), x_numbers, w_numbers);
  }
  const Index rows = out.size() / out.length(-1);
  if (op.transpose && !op.gathered && count_of(w.words) == 1 && rows <= most_streamed_rows)
    return multiply_streamed(out, dense(x), w, 1, rows, {}, {});

  const View matrices = temporary(join(part(w.words.shape, 0, -1), {w.columns()}), x.dtype);
  decode(matrices, w);
  const View right = op.transpose ? matrices.transposed() : matrices;
  if (op.gathered) return multiply_picked(picker, out, x, right, x_indices, w_indices);
  multiply_batches(out, x, right);
}

}  // namespace

void add_quantized(Routines& routines) {
  routines.add<Quantize, quantize>();
  routines.add<Dequantize, dequantize>();
  routines.add<QuantizedMatmul, quantized_matmul>();
}

}  // namespace treadle::cuda
