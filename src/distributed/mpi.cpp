#include "distributed/mpi.h"

#include <dlfcn.h>

#include <filesystem>
#include <optional>

#include "base/error.h"
#include "distributed/mpi_places.h"

namespace treadle::distributed {
namespace {

class Library {
 public:
  explicit Library(const std::string& name)
      // Open MPI's plugins look for its symbols in the global scope.
      : name_(name), handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_GLOBAL)) {
    if (handle_ == nullptr) throw std::runtime_error(dlerror());
  }

  Mpi load() const {
    Mpi mpi{};
    mpi.name = name_;
    find_functions(mpi);
    if (const int version = standard_version(); version > 0) {
      use_standard(mpi, version);
    } else if (dlsym(handle_, "ompi_mpi_comm_world") != nullptr) {
      use_open_mpi(mpi);
    } else if (is_like_mpich()) {
      use_mpich(mpi);
    } else {
      throw std::runtime_error(name_ + " has the interface of neither Open MPI, MPICH nor MPI 5");
    }
    return mpi;
  }

 private:
  void* symbol(const char* name) const {
    void* address = dlsym(handle_, name);
    if (address == nullptr) throw std::runtime_error(name_ + " has no " + name);
    return address;
  }

  template <class Function>
  void find(Function& function, const char* name) const {
    function = reinterpret_cast<Function>(symbol(name));
  }

  void find_functions(Mpi& mpi) const {
    find(mpi.initialized, "MPI_Initialized");
    find(mpi.finalized, "MPI_Finalized");
    find(mpi.query_thread, "MPI_Query_thread");
    find(mpi.init_thread, "MPI_Init_thread");
    find(mpi.finalize, "MPI_Finalize");
    find(mpi.abort, "MPI_Abort");
    find(mpi.comm_rank, "MPI_Comm_rank");
    find(mpi.comm_size, "MPI_Comm_size");
    find(mpi.comm_dup, "MPI_Comm_dup");
    find(mpi.comm_split, "MPI_Comm_split");
    find(mpi.comm_split_type, "MPI_Comm_split_type");
    find(mpi.comm_free, "MPI_Comm_free");
    find(mpi.comm_create_keyval, "MPI_Comm_create_keyval");
    find(mpi.comm_set_attr, "MPI_Comm_set_attr");
    find(mpi.op_create, "MPI_Op_create");
    find(mpi.allreduce, "MPI_Allreduce");
    find(mpi.reduce_scatter_block, "MPI_Reduce_scatter_block");
    find(mpi.iallreduce, "MPI_Iallreduce");
    find(mpi.allgather, "MPI_Allgather");
    find(mpi.isend, "MPI_Isend");
    find(mpi.irecv, "MPI_Irecv");
    find(mpi.recv, "MPI_Recv");
    find(mpi.test, "MPI_Test");
  }

  // Negative for a library with an interface of its own.
  int standard_version() const {
    const auto get_version =
        reinterpret_cast<Mpi::Function<int*, int*>>(dlsym(handle_, "MPI_Abi_get_version"));
    int major = -1;
    int minor = -1;
    if (get_version != nullptr) get_version(&major, &minor);
    return major;
  }

  bool is_like_mpich() const {
    // MPICH had a draft of the standard interface, with other constants and no version.
    Dl_info file{};
    dladdr(symbol("MPI_Init_thread"), &file);
    const std::string file_name = std::filesystem::weakly_canonical(file.dli_fname).filename();
    if (file_name.starts_with("libmpi_abi")) return false;
    Mpi::Function<char*, int*> get_version = nullptr;
    find(get_version, "MPI_Get_library_version");
    std::string version(8192, '\0');  // MPI_MAX_LIBRARY_VERSION_STRING
    int length = 0;
    get_version(version.data(), &length);
    for (const char* family : {"MPICH", "MVAPICH", "Intel"}) {
      if (version.find(family) != std::string::npos) return true;
    }
    return false;
  }

  void use_standard(Mpi& mpi, int version) const {
    if (version != 1) {
      throw std::runtime_error(name_ + " has version " + std::to_string(version) +
                               " of the standard interface, and only version 1 is known");
    }
    mpi.world = 0x101;
    mpi.self = 0x102;
    mpi.no_info = 0x130;
    mpi.sum = 0x21;
    mpi.max = 0x23;
    mpi.uint8 = 0x241;
    mpi.uint16 = 0x249;
    mpi.uint32 = 0x251;
    mpi.uint64 = 0x259;
    mpi.int64 = 0x258;
    mpi.float32 = 0x210;
    mpi.float64 = 0x214;
    mpi.in_place = reinterpret_cast<void*>(1);
    mpi.no_status = nullptr;
    mpi.any_source = -1;
    mpi.same_host = 221;
    mpi.thread_serialized = 2048;
    mpi.thread_multiple = 4096;
  }

  void use_open_mpi(Mpi& mpi) const {
    const auto object = [this](const char* name) { return reinterpret_cast<Handle>(symbol(name)); };
    mpi.world = object("ompi_mpi_comm_world");
    mpi.self = object("ompi_mpi_comm_self");
    mpi.no_info = object("ompi_mpi_info_null");
    mpi.sum = object("ompi_mpi_op_sum");
    mpi.max = object("ompi_mpi_op_max");
    mpi.uint8 = object("ompi_mpi_uint8_t");
    mpi.uint16 = object("ompi_mpi_uint16_t");
    mpi.uint32 = object("ompi_mpi_uint32_t");
    mpi.uint64 = object("ompi_mpi_uint64_t");
    mpi.int64 = object("ompi_mpi_int64_t");
    mpi.float32 = object("ompi_mpi_float");
    mpi.float64 = object("ompi_mpi_double");
    mpi.in_place = reinterpret_cast<void*>(1);
    mpi.no_status = nullptr;
    mpi.any_source = -1;
    mpi.same_host = 0;
  }

  static void use_mpich(Mpi& mpi) {
    mpi.world = 0x44000000;
    mpi.self = 0x44000001;
    mpi.no_info = 0x1c000000;
    mpi.sum = 0x58000003;
    mpi.max = 0x58000001;
    mpi.uint8 = 0x4c00013b;
    mpi.uint16 = 0x4c00023c;
    mpi.uint32 = 0x4c00043d;
    mpi.uint64 = 0x4c00083e;
    mpi.int64 = 0x4c00083a;
    mpi.float32 = 0x4c00040a;
    mpi.float64 = 0x4c00080b;
    mpi.in_place = reinterpret_cast<void*>(-1);
    mpi.no_status = reinterpret_cast<void*>(1);
    mpi.any_source = -2;
    mpi.same_host = 1;
  }

  std::string name_;
  void* handle_;
};

struct Search {
  Search() {
    for (const std::string& name : mpi_libraries()) {
      try {
        found = Library(name).load();
        return;
      } catch (const std::runtime_error& error) {
        if (first_failure.empty()) first_failure = error.what();
      }
    }
  }

  std::optional<Mpi> found;
  std::string first_failure;
};

// Never destroyed, since the job ends after static objects have.
const Search& search() {
  static const Search* const instance = new Search;
  return *instance;
}

}  // namespace

const Mpi* find_mpi() { return search().found ? &*search().found : nullptr; }

const Mpi& require_mpi() {
  const Mpi* mpi = find_mpi();
  if (mpi == nullptr) {
    fail<std::runtime_error>(
        "distributed.init",
        "MPI cannot be loaded ({}). Install Open MPI or MPICH, as with `apt install openmpi-bin "
        "libopenmpi-dev`, or name its library in TREADLE_MPI",
        search().first_failure);
  }
  return *mpi;
}

}  // namespace treadle::distributed
