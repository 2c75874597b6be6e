#include "treadle/scalar.h"

#include <complex>
#include <cstring>

#include "base/element.h"

namespace treadle {

Dtype Scalar::default_dtype() const {
  if (kind_ == Kind::boolean) return Dtype::bool_;
  if (kind_ == Kind::real) return Dtype::float32;
  if (kind_ == Kind::complex) return Dtype::complex64;
  if (fits(Dtype::int32)) return Dtype::int32;
  return fits(Dtype::int64) ? Dtype::int64 : Dtype::uint64;
}

Dtype Scalar::dtype_beside(Dtype dtype) const {
  if (kind_ == Kind::complex) return Dtype::complex64;
  if (kind_ == Kind::real) return is_inexact(dtype) ? dtype : Dtype::float32;
  return dtype == Dtype::bool_ ? default_dtype() : dtype;
}

bool Scalar::fits(Dtype dtype) const {
  if (kind_ != Kind::integer || !is_integer(dtype)) return true;
  const IntegerInfo limits = iinfo(dtype);
  return real_ < 0 ? static_cast<std::int64_t>(bits_) >= limits.min : bits_ <= limits.max;
}

void Scalar::store(Dtype dtype, void* element) const {
  visit_element(dtype, [&]<class T>(T value) {
    if (kind_ == Kind::complex) {
      value = element_cast<T>(Complex64{static_cast<float>(real_), static_cast<float>(imag_)});
    } else if (kind_ == Kind::real) {
      value = element_cast<T>(real_);
    } else if (real_ < 0) {
      value = element_cast<T>(static_cast<std::int64_t>(bits_));
    } else {
      value = element_cast<T>(bits_);
    }
    std::memcpy(element, &value, sizeof value);
  });
}

Scalar Scalar::load(Dtype dtype, const void* element) {
  return visit_element(dtype, [&]<class T>(T value) -> Scalar {
    std::memcpy(&value, element, sizeof value);
    if constexpr (std::is_same_v<T, Bool8>) {
      return value.byte != 0;
    } else if constexpr (std::is_same_v<T, Complex64>) {
      return std::complex<float>(value.re, value.im);
    } else if constexpr (is_half_type<T>) {
      return static_cast<float>(value);
    } else {
      return value;
    }
  });
}

}  // namespace treadle
