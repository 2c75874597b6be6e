"""The allocator on kernels with larger pages, as on Raspberry Pi 5 and Grace."""

import os

import pytest

from programs import build_library
from support import run_python

# Gives libtreadle alone the rules of such a kernel, and stops at a call that breaks one.
LARGE_PAGES = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FROM_TREADLE is_in_treadle(__builtin_return_address(0))

static int is_in_treadle(void* code) {
  Dl_info file;
  return dladdr(code, &file) && strstr(file.dli_fname, "libtreadle.so");
}

static long whole_pages(long bytes) { return (bytes + PAGE - 1) / PAGE * PAGE; }

long sysconf(int name) {
  long (*real)(int) = dlsym(RTLD_NEXT, "sysconf");
  return name == _SC_PAGESIZE && FROM_TREADLE ? PAGE : real(name);
}

void* mmap(void* at, size_t bytes, int rights, int flags, int file, long offset) {
  if (!FROM_TREADLE) return (void*)syscall(SYS_mmap, at, bytes, rights, flags, file, offset);
  long wide = syscall(SYS_mmap, at, whole_pages(bytes) + PAGE, rights, flags, file, offset);
  if (wide == -1) return (void*)wide;
  long start = whole_pages(wide);
  if (start > wide) syscall(SYS_munmap, wide, start - wide);
  syscall(SYS_munmap, start + whole_pages(bytes), wide + PAGE - start);
  return (void*)start;
}

int munmap(void* at, size_t bytes) {
  if (!FROM_TREADLE) return syscall(SYS_munmap, at, bytes);
  if ((long)at % PAGE != 0) abort();
  return syscall(SYS_munmap, at, whole_pages(bytes));
}
"""


@pytest.mark.parametrize("page", [16 << 10, 64 << 10])
def test_freed_arrays_leave_no_mappings(tmp_path, page):
    if page < os.sysconf("SC_PAGESIZE"):
        pytest.skip("this kernel's pages are larger")
    library = build_library(tmp_path / "pages.so", LARGE_PAGES, f"-DPAGE={page}L", "-ldl")
    program = """
        counts = []
        for _ in range(40):
            for length in (33_000, 600_001, 2_100_001):
                assert mx.arange(length)[-1].item() == length - 1
                mx.clear_cache()
            with open("/proc/self/maps") as mappings:
                counts.append(len(mappings.readlines()))
        print(counts[-1] - counts[4])
    """
    assert int(run_python(program, os.environ | {"LD_PRELOAD": str(library)})) < 10
