#pragma once

// What the operating system and the environment say about this process.

#include <string>

namespace treadle {

/// The variable's value, or an empty string.
std::string environment(const char* name);
/// Whether the variable is set to anything but "" or "0".
bool environment_flag(const char* name);
/// The processors that the affinity mask and the control group's quota allow; at least one.
int usable_processors();

}  // namespace treadle
