#pragma once

#include <string>
#include <vector>

#include "treadle/extension/visibility.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// Treadle's own version.
const char* version();
/// The MLX release whose interface Treadle follows.
const char* mlx_version();

/// The kernels in use: the best for this processor, or those that `TREADLE_ISA` names. Throws if
/// that variable names a set that the processor does not run.
std::string instruction_set();
/// The sets that this processor runs, from the plainest to the best.
std::vector<std::string> supported_instruction_sets();
/// The processor's model name.
std::string processor_name();

/// Threads that share an op: `TREADLE_THREADS`, or else one for each core that the affinity
/// mask and the control group's quota allow. Results do not depend on it.
int thread_count();
void set_thread_count(int count);

}  // namespace treadle
TREADLE_PUBLIC_END
