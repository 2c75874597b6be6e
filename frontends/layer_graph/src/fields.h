#pragma once

#include <cfloat>

#include "messages.h"
#include "records.h"

namespace treadle::graph {

using detail::Field;
using detail::Record;

/// Visits the members of an option struct. Each call takes the member from the source record if
/// that has it, checks it, and notes it in `record`. So one list of calls defines a kind.
class Fields {
 public:
  static constexpr Index longest = INT32_MAX;
  enum class Use : std::uint8_t { required, optional };
  enum class Trained : std::uint8_t { yes, no };

  /// Unless it `has_tensors`, those members are passed over.
  Fields(std::string_view kind, const Record* source, bool has_tensors = true)
      : kind_(kind), source_(source), has_tensors_(has_tensors) {}

  void flag(const std::string& name, bool& value);
  void integer(const std::string& name, Index& value, Index least = 1, Index most = longest);
  void integer(const std::string& name, std::optional<Index>& value, Index least, Index most);
  void integers(const std::string& name, Shape& values, Index least, Index most = longest);
  void axis(const std::string& name, int& value);
  void real(const std::string& name, double& value, double least = -DBL_MAX, double most = DBL_MAX);
  void real(const std::string& name, std::optional<double>& value, double least, double most);
  /// A real in [0, 1).
  void share(const std::string& name, double& value);
  void reals(const std::string& name, std::vector<double>& values);
  void text(const std::string& name, std::string& value);
  template <class Enum>
  void choice(const std::string& name, Enum& value, Enum last, Enum first = {}) {
    auto number = static_cast<Index>(value);
    integer(name, number, static_cast<Index>(first), static_cast<Index>(last));
    value = static_cast<Enum>(number);
  }

  /// A floating tensor with the elements of `shape`, or with any number if that is empty.
  void tensor(const std::string& name, Tensor& value, const Shape& shape, Use use,
              Trained trained = Trained::yes);
  /// One such tensor for each shape, or if they are optional, perhaps none.
  void tensors(const std::string& name, Tensors& values, const std::vector<Shape>& shapes, Use use);
  /// Any number of any tensors.
  void tensors(const std::string& name, Tensors& values);

  void check(bool condition, Pieces pieces) const { require(condition, kind_, pieces); }

  Record record;
  Tensors weights;
  Tensors untrained;

 private:
  const Field* given(const std::string& name) const;
  /// Null if the source does not give the number.
  const Scalar* given_number(const std::string& name) const;
  Index checked_integer(const std::string& name, const Scalar& number, Index least,
                        Index most) const;
  void note_tensor(const std::string& name, const Tensor& value, const Shape& shape,
                   Trained trained);

  std::string_view kind_;
  const Record* source_;
  bool has_tensors_;
};

}  // namespace treadle::graph
