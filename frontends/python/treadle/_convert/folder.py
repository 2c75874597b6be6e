"""A folder that appears whole or not at all."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_STAGING = ".treadle-convert-"


def check_target(folder: Path, source: Path, replaces: bool) -> None:
    """Even if `replaces`, refuses a folder that was surely named by mistake."""
    if not folder.exists():
        return
    place = folder.resolve()
    contents = list(place.iterdir()) if place.is_dir() else []
    if not place.is_dir():
        reason = "is not a folder"
    elif Path.cwd().is_relative_to(place) or os.path.ismount(place):
        reason = "is in use"
    elif source.resolve().is_relative_to(place) or source.parent.resolve().is_relative_to(place):
        reason = f"holds {source}"
    elif any(path.is_dir() for path in contents) and place / "config.json" not in contents:
        reason = "holds other folders, and no model"
    elif contents and not replaces:
        raise ValueError(f"{folder} exists; pass --force to replace it")
    else:
        return
    raise ValueError(f"{folder} exists and {reason}, so it is never replaced; name a new folder")


@contextlib.contextmanager
def _locked(staging: Path) -> Iterator[None]:
    """Raises `BlockingIOError` if a live process has it. The lock ends with its process."""
    with open(staging / "lock", "ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def _remove_leftovers(parent: Path) -> None:
    for staging in parent.glob(_STAGING + "*"):
        with contextlib.suppress(OSError):
            if not staging.is_symlink() and staging.stat().st_uid == os.getuid():
                with _locked(staging):
                    shutil.rmtree(staging)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def staged(folder: Path, replaces: bool) -> Iterator[Path]:
    """A hidden folder to fill, which takes the name of `folder` if the block ends well.

    What a killed process leaves is removed by the next conversion into the same parent.
    """
    folder = folder.resolve()  # A link is kept, and leads to the new folder.
    folder.parent.mkdir(parents=True, exist_ok=True)
    _remove_leftovers(folder.parent)
    try:
        staging = Path(tempfile.mkdtemp(prefix=_STAGING, dir=folder.parent))
    except OSError as error:
        raise OSError(f"cannot write in {folder.parent}: {error.strerror}") from None
    new, old = staging / "new", staging / "old"
    try:
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # Where there are no locks, nothing is swept either.
                stack.enter_context(_locked(staging))
            new.mkdir()
            yield new
            for path in [*new.iterdir(), new]:
                _sync(path)
            try:
                if replaces and folder.exists():
                    folder.rename(old)
                new.rename(folder)  # This fails if a folder with contents has appeared meanwhile.
            except BaseException:
                if old.exists() and not folder.exists():
                    old.rename(folder)
                raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)
