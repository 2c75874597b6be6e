#pragma once

// Arrays are values, but their memory can be shown to other libraries, which may write to it. These
// keep such writes from reaching further than they should.

#include <optional>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// `array`, with a value that no later write from outside changes: neither through a
/// `WritableView`, nor by the owner of borrowed memory. It is copied only if such a write is
/// already possible.
Array snapshot(const Array& array);

/// `array`, evaluated. It is copied if it is a view that keeps over twice its own memory alive.
Array compacted(const Array& array);

/// While it lives, another library may write to an array's elements.
class WritableView {
 public:
  /// Evaluates `array`. If a snapshot shares its memory, `array` first becomes a copy. There is no
  /// view if several elements lie in one place, or if a transform is tracing an array that would
  /// have to be copied.
  static std::optional<WritableView> of(Array& array);

  WritableView(WritableView&& other) noexcept;
  WritableView& operator=(WritableView&& other) noexcept;
  ~WritableView();

 private:
  explicit WritableView(Array array);

  OptionalArray array_;
};

/// Computes `value` and assigns it to `target`, whose memory it may take. If that fails, `target`
/// is as it was, unless it had been overwritten already: it then is `value`, still to be computed.
void eval_into(Array& target, Array value);

}  // namespace treadle
TREADLE_PUBLIC_END
