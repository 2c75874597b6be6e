#pragma once

#include <sys/stat.h>

#include <string>

namespace treadle {

/// Gives a new file, which only its owner may open, the owner, group, permissions and access list
/// of the file at `path`, whose status is `old`. Where the process may not, it gives less access.
void copy_access(const std::string& path, const struct stat& old, int descriptor);

}  // namespace treadle
