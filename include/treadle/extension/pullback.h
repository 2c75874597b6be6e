#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "treadle/transforms.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// One call of a function, kept so that its derivative can be taken later, when the outputs have
/// long been evaluated. It keeps the function's ops and not the function. Values that lie between
/// fused elementwise ops are not stored, but computed again inside the backward pass.
class Pullback {
 public:
  /// Nothing stands for zero.
  using Cotangents = std::vector<OptionalArray>;

  /// Calls `function` once.
  Pullback(const Function& function, const Arrays& primals);

  const Arrays& primals() const;
  const Arrays& outputs() const;
  /// The cotangent of each primal, given one for each output.
  Cotangents operator()(const Cotangents& cotangents) const;
  /// The same at other primals of the same shapes and dtypes. It repeats the forward pass, and so
  /// an enclosing transform can differentiate it by the primals as well.
  Cotangents at(const Arrays& primals, const Cotangents& cotangents) const;

  /// With what `replace` gives in the place of each primal, each output, and each other array that
  /// an op read. The values between primals and outputs are computed again.
  Pullback replaced(const std::function<Array(const Array&)>& replace) const;
  /// The same derivative with zeros, which take no memory, for the real values that it never reads.
  /// Nothing if it depends on the primals.
  std::optional<Pullback> without_values() const;

 private:
  struct Record;
  explicit Pullback(std::shared_ptr<const Record> record) : record_(std::move(record)) {}

  std::shared_ptr<const Record> record_;
};

}  // namespace treadle
TREADLE_PUBLIC_END
