#pragma once

// A level's libmlxc.so only jumps to the wrappers in libtreadle_mlxc.so, which all levels share.
// It opens that library itself, since the dynamic linker would look for it beside a symbolic link
// to libmlxc.so, and not beside the file.

#pragma GCC visibility push(default)
#include "mlx/c/mlx.h"
#pragma GCC visibility pop

namespace treadle::mlxc {

/// Fills `wrappers` with the functions called `names`, or ends the program as the dynamic linker
/// would. `library` is a path from the folder of this libmlxc.so.
void find_wrappers(const char* library, const char* const* names, void** wrappers, int count);

}  // namespace treadle::mlxc
