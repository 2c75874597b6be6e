#pragma once

#include <memory>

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

 private:
  struct Record;
  std::shared_ptr<const Record> record_;
};

/// Whether evaluating `arrays` would read the memory of `value`, which is evaluated.
bool reads(const Arrays& arrays, const Array& value);

}  // namespace treadle
TREADLE_PUBLIC_END
