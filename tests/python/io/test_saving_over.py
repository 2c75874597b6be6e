"""What a file keeps when it is saved over, and what makes a save last."""

import errno
import os
import struct

import pytest

import treadle.core as mx
from programs import build_library
from support import check, run_python

OWNER, GROUP, SAVER, GUEST = 50001, 50002, 50003, 50004
ACCESS, DEFAULT = "system.posix_acl_access", "system.posix_acl_default"


@pytest.fixture
def path(tmp_path):
    tmp_path.chmod(0o777)
    mx.save(tmp_path / "w.npy", mx.zeros(2))
    return tmp_path / "w.npy"


def give_away(path, mode):
    try:
        os.chown(path, OWNER, GROUP)
    except OSError:
        pytest.skip("only root can give a file away")
    path.chmod(mode)


def grant(path, user, kind=ACCESS):
    """Lets the owner and `user` read and write, and nobody else."""
    entries = [(0x01, 6, -1), (0x02, 6, user), (0x04, 0, -1), (0x10, 6, -1), (0x20, 0, -1)]
    packed = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, kind, packed)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        pytest.skip("this file system has no access lists")
    return packed


def access_of(path):
    status = path.stat()
    listed = os.getxattr(path, ACCESS) if ACCESS in os.listxattr(path) else None
    return status.st_uid, status.st_gid, status.st_mode & 0o777, listed


def save_as(user, groups, path):
    run_python(f"""
        import os
        os.chdir({str(path.parent)!r})
        os.setgroups({groups})
        os.setgid({user})
        os.setuid({user})
        mx.save({path.name!r}, mx.ones(2))
    """)
    check(mx.load(path), [1, 1])


def test_root_leaves_a_file_with_its_owner(path):
    give_away(path, 0o640)
    mx.save(path, mx.ones(2))
    assert access_of(path) == (OWNER, GROUP, 0o640, None)


def test_a_member_keeps_the_group(path):
    give_away(path, 0o660)
    save_as(SAVER, [GROUP], path)
    assert access_of(path) == (SAVER, GROUP, 0o660, None)


@pytest.mark.parametrize(("before", "after"), [(0o660, 0o600), (0o664, 0o644), (0o604, 0o600)])
def test_another_group_gives_nobody_more_access(path, before, after):
    give_away(path, before)
    save_as(OWNER, [], path)
    assert access_of(path) == (OWNER, OWNER, after, None)


def test_the_access_list_is_kept(path):
    listed = grant(path, GUEST)
    mx.save(path, mx.ones(2))
    assert access_of(path)[2:] == (0o660, listed)


def test_a_list_is_not_given_to_another_group(path):
    give_away(path, 0o600)
    grant(path, SAVER)
    save_as(SAVER, [], path)
    assert access_of(path) == (SAVER, SAVER, 0o600, None)


def test_only_a_new_file_takes_the_list_of_its_folder(path):
    path.chmod(0o640)
    listed = grant(path.parent, GUEST, DEFAULT)
    for each in (path, path.with_name("new.npy")):
        mx.save(each, mx.ones(2))
    assert access_of(path)[2:] == (0o640, None)
    assert access_of(path.with_name("new.npy"))[2:] == (0o660, listed)


def test_a_folder_that_cannot_be_listed_takes_a_save(path):
    give_away(path, 0o600)
    path.parent.chmod(0o333)
    save_as(OWNER, [], path)


REPORT_CALLS = """
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int descriptor) {
  struct stat status;
  fstat(descriptor, &status);
  dprintf(1, "sync %s\\n", S_ISDIR(status.st_mode) ? "folder" : "file");
  return syscall(SYS_fsync, descriptor);
}

int rename(const char* from, const char* to) {
  dprintf(1, "rename\\n");
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
"""


def test_the_file_is_synced_before_it_takes_its_name_and_the_folder_after(path):
    library = build_library(path.with_name("report.so"), REPORT_CALLS)
    environment = os.environ | {"LD_PRELOAD": str(library), "PYTHONDONTWRITEBYTECODE": "1"}
    printed = run_python(f"mx.save({str(path)!r}, mx.ones(2))", environment)
    assert printed.splitlines() == ["sync file", "rename", "sync folder"]
