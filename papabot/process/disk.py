"""Tells whether something has failed because a disk is full."""

import errno
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path

_FULL_BYTES = 1024**2
# Installers and compilers delete their partial files when they fail, which frees some space again.
_LOW_BYTES = 2 * 1024**3
# Free inodes are compared with those limits as if each stood for a file of this size.
_BYTES_PER_INODE = 64 * 1024
_PROBE_MEBIBYTES = 64
_NO_SPACE = re.compile(rf"(?i){os.strerror(errno.ENOSPC)}|\bENOSPC\b|disk is full|not enough space")
_OVER_QUOTA = re.compile(r"(?i)dis[ck] quota exceeded|\bEDQUOT\b")


def ran_out_of_disk(output: str, *folders: Path) -> bool:
    """Return whether a command that has just failed with this output lacked space in these folders or in TMPDIR.

    Its words count only if space is low, since a test or an agent may print them too.
    """
    folders = (*folders, Path(tempfile.gettempdir()))
    limit = _LOW_BYTES if _NO_SPACE.search(output) else _FULL_BYTES
    if any(_has_less(folder, limit) for folder in folders):
        return True
    return bool(_OVER_QUOTA.search(output)) and any(map(_is_near_quota, folders))


def is_lack_of_space(error: str, *folders: Path) -> bool:
    """Return whether an error of papabot's own, or of its git, comes from a full disk, whichever disk that is."""
    return os.strerror(errno.ENOSPC) in error or os.strerror(errno.EDQUOT) in error or ran_out_of_disk(error, *folders)


def is_full(*folders: Path) -> bool:
    """Return whether the disk of any of these folders has no room left to work in."""
    return any(_has_less(folder, _FULL_BYTES) for folder in folders)


def _is_near_quota(folder: Path) -> bool:
    """Try to write a file there, since no portable call shows a quota."""
    existing = next(path for path in (folder, *folder.parents) if os.path.isdir(path))  # noqa: PTH112
    try:
        with tempfile.TemporaryFile(dir=existing) as file:
            # Zeros would take no space on a disk that compresses.
            file.writelines(os.urandom(1024**2) for _ in range(_PROBE_MEBIBYTES))
            file.flush()
            # A network disk reports its quota only now.
            os.fsync(file.fileno())
    except OSError as error:
        return error.errno in (errno.EDQUOT, errno.ENOSPC)
    return False


def _has_less(folder: Path, limit: int) -> bool:
    """Compare the free space with the limit. A folder that does not exist yet is on the disk of its parent."""
    for path in (folder, *folder.parents):
        with suppress(OSError):
            disk = os.statvfs(path)
            # A filesystem with no fixed number of blocks or inodes reports a total of zero.
            lacks_blocks = disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < limit
            return lacks_blocks or (disk.f_files > 0 and disk.f_favail * _BYTES_PER_INODE < limit)
    return False
