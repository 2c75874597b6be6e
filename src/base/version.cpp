#include "treadle/runtime.h"

namespace treadle {

const char* version() { return TREADLE_VERSION; }
const char* mlx_version() { return "0.32.5"; }

}  // namespace treadle
