#pragma once

#include <atomic>

namespace treadle::python {

/// A flag that the next Ctrl-C sets. It is null if that would not raise `KeyboardInterrupt` on the
/// calling thread, which must hold the GIL. Throws if one is pending already.
const std::atomic<bool>* ctrl_c_flag();

/// Throws the `KeyboardInterrupt` that Python has pending, or else a new one.
[[noreturn]] void raise_keyboard_interrupt();

}  // namespace treadle::python
