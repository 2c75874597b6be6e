#include "distributed/mpi_places.h"

#include <unistd.h>

#include <filesystem>
#include <sstream>

#include "distributed/launcher.h"
#include "runtime/system.h"

namespace treadle::distributed {
namespace {

using Names = std::vector<std::string>;
using Path = std::filesystem::path;

Path launcher_on_path() {
  std::istringstream folders(environment("PATH"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (!folder.starts_with('/')) continue;
    std::error_code error;
    Path program = std::filesystem::canonical(Path(folder) / "mpiexec", error);
    if (!error) return program;
  }
  return {};
}

// pip and conda put a library beside its launcher, where the loader does not look.
void add_beside(const Path& launcher, const Names& names, Names& places) {
  if (launcher.empty()) return;
  for (const std::string& name : names) {
    for (const char* folder : {"lib", "lib64", "lib/release"}) {
      const Path library = launcher.parent_path().parent_path() / folder / name;
      if (access(library.c_str(), F_OK) == 0) places.push_back(library);
    }
  }
}

Names names_for_launcher() {
  if (!environment("OMPI_COMM_WORLD_SIZE").empty()) return {"libmpi.so.40"};
  if (!environment("PMI_SIZE").empty()) return {"libmpi.so.12", "libmpich.so.12"};
  return {"libmpi.so.40", "libmpi.so.12", "libmpich.so.12"};
}

}  // namespace

std::vector<std::string> mpi_libraries() {
  for (const char* variable : {"TREADLE_MPI", "MLX_MPI_LIBNAME"}) {
    if (const std::string chosen = environment(variable); !chosen.empty()) return {chosen};
  }
  const Names names = names_for_launcher();
  Names places;
  add_beside(own_launcher().program, names, places);
  places.insert(places.end(), names.begin(), names.end());
  add_beside(launcher_on_path(), names, places);
  // Slurm starts Open MPI as it does MPICH, too.
  places.insert(places.end(), {"libmpi.so", "libmpi.so.40", "libmpi_abi.so.1"});
  return places;
}

}  // namespace treadle::distributed
