#pragma once

// What the operating system and the environment say about this process.

#include <string>
#include <vector>

namespace treadle {

/// The variable's value, or an empty string.
std::string environment(const char* name);
/// Whether the variable is set to anything but "" or "0".
bool environment_flag(const char* name);
/// The folders of this process's control group and its ancestors, for version 2 and version 1, in a
/// file system that starts at `root`.
std::vector<std::string> control_groups(const std::string& controller,
                                        const std::string& root = "");
/// The file's word at `position` as a positive number, or infinity for "max", -1 or no file.
double limit_in(const std::string& path, int position = 0);

}  // namespace treadle
