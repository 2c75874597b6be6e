#pragma once

#include <string>
#include <vector>

namespace treadle::distributed {

/// The names and paths to try for MPI's library. Those that fit the launcher come first.
std::vector<std::string> mpi_libraries();

}  // namespace treadle::distributed
