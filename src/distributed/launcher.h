#pragma once

// The process of MPI's own that has started the ranks of this host.

#include <sys/types.h>

#include <filesystem>

namespace treadle::distributed {

struct Launcher {
  /// Zero if there is none, as under Slurm.
  pid_t process = 0;
  std::filesystem::path program = {};
};
/// Scripts may stand between it and this process.
Launcher own_launcher();

/// Kills the launcher if it still runs in a few seconds, even if this process is gone by then. To
/// end a job, a launcher waits for all hosts to answer, and so for ever if one is lost.
void end_launcher_soon();

}  // namespace treadle::distributed
