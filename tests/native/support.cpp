#include "support.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <iomanip>
#include <sstream>

namespace treadle::test {
namespace {

/// Calls `visitor` with a value of the type that stores `dtype`.
template <class Visitor>
void with_type(Dtype dtype, const Visitor& visitor) {
  switch (dtype) {
    case Dtype::bool_:  // Read as bytes, so that a value other than 0 or 1 shows.
    case Dtype::uint8: return visitor(std::uint8_t{});
    case Dtype::uint16: return visitor(std::uint16_t{});
    case Dtype::uint32: return visitor(std::uint32_t{});
    case Dtype::uint64: return visitor(std::uint64_t{});
    case Dtype::int8: return visitor(std::int8_t{});
    case Dtype::int16: return visitor(std::int16_t{});
    case Dtype::int32: return visitor(std::int32_t{});
    case Dtype::int64: return visitor(std::int64_t{});
    case Dtype::float16: return visitor(Float16{});
    case Dtype::bfloat16: return visitor(BFloat16{});
    case Dtype::float32: return visitor(float{});
    case Dtype::float64: return visitor(double{});
    case Dtype::complex64: throw std::logic_error("a Dense holds no complex numbers");
  }
}

struct Format {
  int fraction_bits;
  int min_exponent;
  int max_exponent;
};

Format format_of(Dtype dtype) {
  switch (dtype) {
    case Dtype::float16: return {10, -14, 15};
    case Dtype::bfloat16: return {7, -126, 127};
    case Dtype::float32: return {23, -126, 127};
    default: return {52, -1022, 1023};
  }
}

Strides strides_in(Layout layout, const Shape& shape) {
  const int rank = static_cast<int>(shape.size());
  Strides strides(rank, 0);
  Index step = layout == Layout::stepped ? 2 : layout == Layout::reversed ? -1 : 1;
  const Index gap = layout == Layout::padded || layout == Layout::stepped ? 3 : 0;
  for (int turn = 0; turn < rank; ++turn) {
    const bool swapped = layout == Layout::transposed && rank > 1 && turn < 2;
    const int axis = rank - 1 - (swapped ? 1 - turn : turn);
    if (layout == Layout::repeated_columns && turn == 0) continue;
    if (layout == Layout::repeated_rows && turn == 1) continue;
    strides[axis] = step;
    step *= shape[axis] + gap;
  }
  return strides;
}

/// `bytes` of ones, which are NaN in every floating dtype, and then an unreadable page.
std::shared_ptr<char> guarded_memory(std::size_t bytes) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t usable = (bytes / page + 1) * page;
  void* start =
      mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  std::memset(start, 0xff, usable);
  char* guard = static_cast<char*>(start) + usable;
  mprotect(guard, page, PROT_NONE);
  return {guard - bytes, [=](char*) { munmap(start, usable + page); }};
}

/// The offsets of the lanes along `axes`, and those of the elements within one lane.
std::pair<std::vector<Index>, std::vector<Index>> lanes_of(const Shape& shape, const Axes& axes) {
  Shape outer = shape;
  Shape inner(shape.size(), 1);
  for (int axis : axes) std::swap(outer[axis], inner[axis]);
  const Strides strides = row_major_strides(shape);
  return {offsets_of(outer, strides), offsets_of(inner, strides)};
}

Values read_lane(const Dense& a, Index start, const std::vector<Index>& offsets) {
  Values lane(offsets.size());
  for (std::size_t i = 0; i < offsets.size(); ++i) lane[i] = a[start + offsets[i]];
  return lane;
}

double allowed_error(const Tolerance& tolerance, double expected, Index i) {
  const Values& absolute = tolerance.absolute;
  const double extra = absolute.empty() ? 0 : absolute[absolute.size() == 1 ? 0 : i];
  return tolerance.ulps * ulp_at(expected, tolerance.dtype) + extra;
}

bool is_within(double actual, double expected, double allowed, Dtype dtype) {
  if (!std::isfinite(expected)) return std::isnan(actual) && std::isnan(expected);
  if (!std::isinf(actual)) return std::abs(actual - expected) <= allowed;
  // An overflow counts as the first power of two that the dtype lacks.
  const double beyond = std::ldexp(2.0, format_of(dtype).max_exponent);
  return (actual > 0 ? expected : -expected) + allowed >= beyond;
}

}  // namespace

Dense::Dense(const Shape& lengths, Values elements) : shape(lengths), values(std::move(elements)) {
  if (size() != size_of(shape)) throw std::logic_error("the values do not fill the shape");
}
Dense::Dense(const Shape& lengths) : shape(lengths), values(size_of(lengths)) {}
Dense::Dense(const Array& array) : Dense(array.shape()) {
  const void* data = array.data();
  const std::vector<Index> offsets = offsets_of(shape, array.strides());
  with_type(array.dtype(), [&]<class T>(T) {
    for (Index i = 0; i < size(); ++i) values[i] = static_cast<const T*>(data)[offsets[i]];
  });
}
Dense::Dense(const Dense&) = default;
Dense::Dense(Dense&&) noexcept = default;
Dense::~Dense() = default;

Index size_of(const Shape& shape) {
  Index size = 1;
  for (Index length : shape) size *= length;
  return size;
}

Strides row_major_strides(const Shape& shape) { return strides_in(Layout::owned, shape); }

std::vector<Index> offsets_of(const Shape& shape, const Strides& strides) {
  std::vector<Index> offsets(size_of(shape));
  if (offsets.empty()) return offsets;
  Index filled = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; filled *= shape[axis]) {
    for (Index i = filled; i < filled * shape[axis]; ++i) {
      offsets[i] = offsets[i - filled] + strides[axis];
    }
  }
  return offsets;
}

Dense strided(const Dense& a, const Shape& shape, const Strides& strides, Index start) {
  return {shape, read_lane(a, start, offsets_of(shape, strides))};
}

Dense broadcast(const Dense& a, const Shape& shape) {
  const Strides own = row_major_strides(a.shape);
  Strides strides(shape.size() - own.size(), 0);
  for (std::size_t i = 0; i < own.size(); ++i) strides.push_back(a.shape[i] == 1 ? 0 : own[i]);
  return strided(a, shape, strides);
}

Dense map_f64(const Dense& a, const std::function<double(double)>& function) {
  Dense result = a;
  for (double& value : result.values) value = function(value);
  return result;
}

Dense map_f64(const Dense& a, const Dense& b,
              const std::function<double(double, double)>& function) {
  Dense result = broadcast(a, broadcast_shapes(a.shape, b.shape));
  const Dense second = broadcast(b, result.shape);
  for (Index i = 0; i < result.size(); ++i) result[i] = function(result[i], second[i]);
  return result;
}

Dense map_lanes(const Dense& a, int axis, const std::function<Values(Values)>& function) {
  Dense result(a.shape);
  const auto [starts, offsets] = lanes_of(a.shape, {axis});
  for (Index start : starts) {
    const Values lane = function(read_lane(a, start, offsets));
    for (std::size_t i = 0; i < offsets.size(); ++i) result[start + offsets[i]] = lane[i];
  }
  return result;
}

Dense reduce_lanes(const Dense& a, const Axes& axes,
                   const std::function<double(const Values&)>& function) {
  Shape shape = a.shape;
  for (int axis : axes) shape[axis] = 1;
  Dense result(shape);
  const auto [starts, offsets] = lanes_of(a.shape, axes);
  for (Index i = 0; i < result.size(); ++i) result[i] = function(read_lane(a, starts[i], offsets));
  return result;
}

Layout nth_layout(int n) { return layouts[n % std::size(layouts)]; }

std::uint64_t Generator::word() {
  std::uint64_t halves[2];
  for (std::uint64_t& half : halves) {  // Only the top of a congruential state is random enough.
    state_ = state_ * 6364136223846793005ULL + 1442695040888963407ULL;
    half = state_ >> 32;
  }
  return halves[0] << 32 | halves[1];
}

double Generator::uniform(double low, double high) {
  return low + (high - low) * (static_cast<double>(word() >> 11) * 0x1p-53);
}

Array array_of_bytes(const void* elements, const Shape& shape, Dtype dtype, Layout layout) {
  if (layout == Layout::owned || size_of(shape) == 0) return Array::copy_of(elements, shape, dtype);
  const Strides strides = strides_in(layout, shape);
  const std::vector<Index> offsets = offsets_of(shape, strides);
  const auto [lowest, highest] = std::ranges::minmax(offsets);
  const auto width = static_cast<Index>(treadle::size_of(dtype));
  const std::shared_ptr<char> memory = guarded_memory((highest - lowest + 1) * width);
  char* origin = memory.get() - lowest * width;
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    std::memcpy(origin + offsets[i] * width, static_cast<const char*>(elements) + i * width, width);
  }
  return Array::view_of(origin, shape, strides, dtype, memory);
}

Array array_of(const Dense& values, Dtype dtype, Layout layout) {
  std::vector<char> bytes((values.size() + 1) * treadle::size_of(dtype));
  with_type(dtype, [&]<class T>(T) {
    T* out = reinterpret_cast<T*>(bytes.data());
    for (double value : values.values) *out++ = static_cast<T>(value);
  });
  return array_of_bytes(bytes.data(), values.shape, dtype, layout);
}

Array late_indices(const Values& values) {
  const Array twice = repeat(reshape(vector_of(values), {-1, 1}), 2, 1);
  return astype(matmul(twice, full({2}, 0.5)), Dtype::int32);
}

Array vector_of(const Values& values, Dtype dtype) {
  return array_of({{static_cast<Index>(values.size())}, values}, dtype);
}

Array random_array(const Shape& shape, Dtype dtype, const Draw& draw) {
  constexpr double specials[] = {nan, inf, -inf, 0.0, -0.0};
  Generator generator(0x9e3779b97f4a7c15ULL * (draw.seed + 1) + size_of(shape));
  Dense values(shape);
  for (double& value : values.values) {
    value = generator.uniform(draw.low, draw.high);
    if (dtype == Dtype::bool_) {
      value = value > 0 ? 1 : 0;
    } else if (is_integer(dtype)) {
      value = std::floor(is_signed(dtype) ? value : std::abs(value));
    } else if (draw.specials > 0 && generator.uniform(0, 1) < draw.specials) {
      value = specials[generator.below(std::size(specials))];
    }
  }
  return array_of(values, dtype, draw.layout);
}

Arrays sample_arrays(std::span<const Dtype> dtypes, const Draw& draw) {
  Arrays samples;
  for (Dtype dtype : dtypes) {
    Draw next = draw;
    const auto append = [&](const Shape& shape, Layout layout) {
      next.layout = layout;
      samples.push_back(random_array(shape, dtype, next));
    };
    for (const Shape& shape : {Shape{}, {0}, {3, 0, 2}}) append(shape, Layout::owned);
    for (Index length : {1, 3, 7, 8, 9, 15, 16, 17, 33, 63, 64, 65, 1031}) {
      append({length}, Layout::borrowed);
    }
    for (int i = 0; i < std::size(layouts); ++i) {
      append({37}, nth_layout(i + draw.seed));
      append({2, 3, 19}, nth_layout(i + draw.seed));
    }
  }
  return samples;
}

double compute_epsilon(Dtype dtype) { return dtype == Dtype::float64 ? 0x1p-52 : 0x1p-23; }

double ulp_at(double value, Dtype dtype) {
  const Format format = format_of(dtype);
  const int exponent = std::clamp(std::ilogb(value), format.min_exponent, format.max_exponent);
  return std::ldexp(1.0, exponent - format.fraction_bits);
}

double rounded(double value, Dtype dtype) {
  if (dtype == Dtype::float64 || !std::isfinite(value)) return value;
  const double step = ulp_at(value, dtype);
  const double nearest = std::nearbyint(value / step) * step;
  return std::ilogb(nearest) > format_of(dtype).max_exponent ? value * inf : nearest;
}

double summation_error(Dtype dtype, Index count) {
  return compute_epsilon(dtype) * (2 + std::sqrt(static_cast<double>(count)) / 2);
}

Tolerance Tolerance::plus(Values bounds) const { return {dtype, ulps, std::move(bounds)}; }

Tolerance ulps(Dtype dtype, double count) { return {dtype, count}; }

Tolerance computed(Dtype dtype, double count) {
  if (!is_half(dtype)) return {dtype, count};
  return {dtype, 0.5 + count * compute_epsilon(dtype) / ulp_at(1, dtype)};
}

testing::AssertionResult close(const Array& actual, const Dense& expected,
                               const Tolerance& tolerance) {
  if (actual.shape() != expected.shape) {
    return testing::AssertionFailure()
           << "the shape is " << describe(actual.shape()) << ", not " << describe(expected.shape);
  }
  const Dense got = actual;
  std::ostringstream examples;
  Index wrong = 0;
  for (Index i = 0; i < got.size(); ++i) {
    if (got[i] == expected[i]) continue;
    const double allowed = allowed_error(tolerance, expected[i], i);
    if (is_within(got[i], expected[i], allowed, actual.dtype()) || ++wrong > 3) continue;
    examples << std::setprecision(actual.dtype() == Dtype::float64 ? 17 : 9) << "\n  element " << i
             << " is " << got[i] << ", not " << expected[i] << " within " << std::setprecision(3)
             << allowed;
  }
  if (wrong == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << wrong << " wrong in " << describe(actual) << examples.str();
}

testing::AssertionResult identical(const Array& actual, const Array& expected) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return testing::AssertionFailure() << describe(actual) << " is not " << describe(expected);
  }
  const char* data[] = {static_cast<const char*>(actual.data()),
                        static_cast<const char*>(expected.data())};
  const std::vector<Index> ours = offsets_of(actual.shape(), actual.strides());
  const std::vector<Index> theirs = offsets_of(expected.shape(), expected.strides());
  const auto width = static_cast<Index>(actual.itemsize());
  for (std::size_t i = 0; i < ours.size(); ++i) {
    const char* elements[] = {data[0] + ours[i] * width, data[1] + theirs[i] * width};
    if (std::memcmp(elements[0], elements[1], width) == 0) continue;
    const double got = Scalar::load(actual.dtype(), elements[0]).real();
    const double wanted = Scalar::load(actual.dtype(), elements[1]).real();
    if (std::isnan(got) && std::isnan(wanted)) continue;
    return testing::AssertionFailure()
           << "element " << i << " of " << describe(actual) << " is " << got << ", not " << wanted;
  }
  return testing::AssertionSuccess();
}

std::string describe(const Shape& shape) {
  std::string text;
  for (Index length : shape) text.append(text.empty() ? "" : ", ").append(std::to_string(length));
  return "(" + text + ")";
}

std::string describe(const Array& array) {
  return std::string(name_of(array.dtype())) + " " + describe(array.shape()) + " with strides " +
         describe(array.strides());
}

std::string describe(const Arrays& arrays) {
  std::string text;
  for (const Array& array : arrays) text.append(text.empty() ? "" : "; ").append(describe(array));
  return text;
}

}  // namespace treadle::test
