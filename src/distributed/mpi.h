#pragma once

// The part of MPI that Treadle uses, for three binary interfaces: Open MPI's, the standard one of
// MPI 5, and MPICH's, which Intel MPI, MVAPICH and Cray's MPI share.

#include <cstdint>
#include <string>

namespace treadle::distributed {

/// An int in MPICH, and otherwise a pointer. On x86-64 and arm64, both travel in one register or
/// stack slot, and an int that is stored to a zeroed `Handle` gives it the same value.
using Handle = std::uintptr_t;

struct Mpi {
  template <class... Parameters>
  using Function = int (*)(Parameters...);
  using Combine = void (*)(const void* in, void* in_out, const int* count, const void* type);
  using CopyAttribute = Function<Handle, int, void*, void*, void*, int*>;
  using DeleteAttribute = Function<Handle, int, void*, void*>;

  Function<int*> initialized, finalized, query_thread;
  Function<int*, char***, int, int*> init_thread;
  Function<> finalize;
  Function<Handle, int> abort;
  Function<Handle, int*> comm_rank, comm_size;
  Function<Handle, Handle*> comm_dup;
  Function<Handle, int, int, Handle*> comm_split;
  Function<Handle, int, int, Handle, Handle*> comm_split_type;
  Function<Handle*> comm_free;
  Function<CopyAttribute, DeleteAttribute, int*, void*> comm_create_keyval;
  Function<Handle, int, void*> comm_set_attr;
  Function<Combine, int, Handle*> op_create;
  Function<const void*, void*, int, Handle, Handle, Handle> allreduce, reduce_scatter_block;
  Function<const void*, void*, int, Handle, Handle, Handle, Handle*> iallreduce;
  Function<const void*, int, Handle, void*, int, Handle, Handle> allgather;
  Function<const void*, int, Handle, int, int, Handle, Handle*> isend;
  Function<void*, int, Handle, int, int, Handle, Handle*> irecv;
  Function<void*, int, Handle, int, int, Handle, void*> recv;
  Function<Handle*, int*, void*> test;

  Handle world, self, no_info, sum, max;
  Handle uint8, uint16, uint32, uint64, int64, float32, float64;
  void* in_place;
  void* no_status;
  int any_source;
  int same_host;
  int thread_serialized = 2;
  int thread_multiple = 3;

  std::string name;
};

/// The library, loaded on first use, or null. Loading it starts nothing.
const Mpi* find_mpi();
/// The same, but throws what to install.
const Mpi& require_mpi();

}  // namespace treadle::distributed
