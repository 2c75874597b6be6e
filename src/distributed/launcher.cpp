#include "distributed/launcher.h"

#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>

namespace treadle::distributed {
namespace {

// In MPICH, Intel MPI and Open MPI.
constexpr std::string_view launcher_names[] = {
    "hydra_pmi_proxy", "mpiexec.gforker", "orted", "orterun", "prte", "prted", "prterun"};

std::string folder_of(pid_t process) { return "/proc/" + std::to_string(process); }

// Zero if there is none.
pid_t parent_of(pid_t process) {
  std::ifstream status(folder_of(process) + "/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("PPid:")) return std::stoi(line.substr(5));
  }
  return 0;
}

}  // namespace

Launcher own_launcher() {
  for (pid_t process = getppid(); process > 0; process = parent_of(process)) {
    std::error_code error;
    const auto program = std::filesystem::read_symlink(folder_of(process) + "/exe", error);
    if (std::ranges::count(launcher_names, program.filename().native()) > 0)
      return {process, program};
  }
  return {};
}

void end_launcher_soon() {
  const pid_t launcher = own_launcher().process;
  if (launcher == 0) return;
  // It stops once the launcher has, so that it kills no later process with that number.
  const char* script =
      "exec >/dev/null 2>&1; for second in 1 2 3 4 5; do sleep 1; kill -0 $1 || exit; done; "
      "kill -KILL $1";
  const std::string number = std::to_string(launcher);
  const char* words[] = {"sh", "-c", script, "sh", number.c_str(), nullptr};
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);  // The launcher kills a rank's group.
  posix_spawn(nullptr, "/bin/sh", nullptr, &attributes, const_cast<char* const*>(words), environ);
  posix_spawnattr_destroy(&attributes);
}

}  // namespace treadle::distributed
