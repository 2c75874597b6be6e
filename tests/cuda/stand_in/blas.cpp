// cuBLASLt's product, as its documentation defines it, in float64.

#include <cstring>
#include <map>
#include <vector>

#include "base/element.h"
#include "stand_in.h"

namespace stand_in {
namespace {

using treadle::Dtype;
using Index = std::int64_t;

constexpr Status invalid_operand = 7;

struct Attributes {
  std::map<int, Index> values;

  Index operator[](int attribute) const {
    const auto found = values.find(attribute);
    return found != values.end() ? found->second : 0;
  }
};

// `bytes` must be the size that the documentation gives.
Status set(Handle object, int attribute, const void* value, std::size_t bytes, bool is_wide) {
  if (bytes != (is_wide ? 8 : 4)) return invalid_operand;
  std::memcpy(&(static_cast<Attributes*>(object)->values[attribute] = 0), value, bytes);
  return 0;
}

struct Description : Attributes {
  bool is_double;
};

// Column-major.
struct Layout : Attributes {
  Dtype dtype;
  Index rows, columns, leading;

  Index offset(Index batch, Index row, Index column) const {
    return batch * (*this)[batch_stride] + column * leading + row;
  }
  bool fits(const void* data, Index alignment) const {
    const Index end = offset((*this)[batch_count] - 1, rows, columns - 1);
    return leading >= rows && is_allocated(data, end * treadle::size_of(dtype)) &&
           reinterpret_cast<Index>(data) % alignment == 0;
  }
};

double read(const void* data, Dtype dtype, Index offset) {
  return treadle::visit_element(dtype, [=]<class T>(T) {
    return treadle::element_cast<double>(static_cast<const T*>(data)[offset]);
  });
}

// Each line along the depth is adjacent.
std::vector<double> lines_of(const void* data, const Layout& layout, Index batch, bool by_columns) {
  std::vector<double> lines(layout.rows * layout.columns);
  for (Index column = 0; column < layout.columns; ++column) {
    for (Index row = 0; row < layout.rows; ++row) {
      lines[by_columns ? column * layout.rows + row : row * layout.columns + column] =
          read(data, layout.dtype, layout.offset(batch, row, column));
    }
  }
  return lines;
}

template <class T>
T& as(Handle handle) {
  return *static_cast<T*>(static_cast<Attributes*>(handle));
}

}  // namespace
}  // namespace stand_in

using namespace stand_in;

Status cublasLtCreate(Handle* library) {
  *library = library;
  return 0;
}

const char* cublasLtGetStatusString(Status /*status*/) { return "an operand is not valid"; }

Status cublasLtMatmulDescCreate(Handle* description, int compute, int scale) {
  *description = static_cast<Attributes*>(new Description{{}, compute == float64_compute});
  return (compute == float64_compute) == (scale == float64_data) ? 0 : invalid_operand;
}

Status cublasLtMatmulDescSetAttribute(Handle description, int attribute, const void* value,
                                      std::size_t bytes) {
  return set(description, attribute, value, bytes, attribute == bias_pointer);
}

Status cublasLtMatmulDescDestroy(Handle description) {
  delete &as<Description>(description);
  return 0;
}

Status cublasLtMatrixLayoutCreate(Handle* layout, int type, std::uint64_t rows,
                                  std::uint64_t columns, std::int64_t leading) {
  const std::map<int, Dtype> dtypes{{float16_data, Dtype::float16},
                                    {bfloat16_data, Dtype::bfloat16},
                                    {float32_data, Dtype::float32},
                                    {float64_data, Dtype::float64}};
  *layout = static_cast<Attributes*>(
      new Layout{{{{batch_count, 1}}}, dtypes.at(type), Index(rows), Index(columns), leading});
  return 0;
}

Status cublasLtMatrixLayoutSetAttribute(Handle layout, int attribute, const void* value,
                                        std::size_t bytes) {
  return set(layout, attribute, value, bytes, attribute == batch_stride);
}

Status cublasLtMatrixLayoutDestroy(Handle layout) {
  delete &as<Layout>(layout);
  return 0;
}

Status cublasLtMatmulPreferenceCreate(Handle* preference) {
  *preference = new Attributes;
  return 0;
}

Status cublasLtMatmulPreferenceSetAttribute(Handle preference, int attribute, const void* value,
                                            std::size_t bytes) {
  return set(preference, attribute, value, bytes, attribute == workspace_limit);
}

Status cublasLtMatmulPreferenceDestroy(Handle preference) {
  delete &as<Attributes>(preference);
  return 0;
}

// The algorithm remembers the alignments that it was promised.
Status cublasLtMatmulAlgoGetHeuristic(Handle /*library*/, Handle /*description*/, Handle /*a*/,
                                      Handle /*b*/, Handle /*c*/, Handle /*d*/, Handle preference,
                                      int /*wanted*/, Heuristic* choice, int* found) {
  for (int i = 0; i < 4; ++i)
    choice->algorithm.data[i] = as<Attributes>(preference)[alignment_of_a + i];
  *found = 1;
  return 0;
}

Status cublasLtMatmul(Handle /*library*/, Handle description, const void* alpha, const void* a,
                      Handle a_layout, const void* b, Handle b_layout, const void* beta,
                      const void* c, Handle c_layout, void* d, Handle d_layout,
                      const Algorithm* algorithm, void* workspace, std::size_t workspace_bytes,
                      Handle stream) {
  const Description how = as<Description>(description);
  const Layout left = as<Layout>(a_layout);
  const Layout right = as<Layout>(b_layout);
  const Layout out = as<Layout>(d_layout);
  const bool turns_a = how[transposes_a] != 0;
  const bool turns_b = how[transposes_b] != 0;
  const Index depth = turns_a ? left.rows : left.columns;
  const auto* bias =
      how[epilogue] == bias_epilogue ? reinterpret_cast<void*>(how[bias_pointer]) : nullptr;
  if (!left.fits(a, algorithm->data[0]) || !right.fits(b, algorithm->data[1]) ||
      !out.fits(d, algorithm->data[3]) || c != d || c_layout != d_layout ||
      left.dtype != right.dtype || !is_allocated(workspace, workspace_bytes) ||
      left.rows * left.columns != out.rows * depth ||
      (turns_b ? right.columns : right.rows) != depth ||
      right.rows * right.columns != out.columns * depth) {
    return invalid_operand;
  }
  stand_in::log("product");
  const Dtype scale = how.is_double ? Dtype::float64 : Dtype::float32;
  const double gain = read(alpha, scale, 0);
  const double held = read(beta, scale, 0);
  return enqueue(stream, [=] {
    for (Index batch = 0; batch < out[batch_count]; ++batch) {
      const std::vector<double> x = lines_of(a, left, batch, turns_a);
      const std::vector<double> y = lines_of(b, right, batch, !turns_b);
      for (Index i = 0; i < out.rows * out.columns; ++i) {
        const Index row = i % out.rows;
        const Index column = i / out.rows;
        const Index at = out.offset(batch, row, column);
        double sum = 0;
        for (Index k = 0; k < depth; ++k) sum += x[row * depth + k] * y[column * depth + k];
        sum = gain * sum + (held != 0 ? held * read(d, out.dtype, at) : 0) +
              (bias != nullptr ? read(bias, out.dtype, row) : 0);
        treadle::visit_element(
            out.dtype, [=]<class T>(T) { static_cast<T*>(d)[at] = treadle::element_cast<T>(sum); });
      }
    }
  });
}
