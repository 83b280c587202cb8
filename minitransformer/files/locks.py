"""One process at a time, in a run folder or in a text's prepared data."""

import errno
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)  # as some NFS and Lustre mounts answer


def locked(path: Path, if_taken: Callable[[str], None]) -> AbstractContextManager[object]:
    """Take the lock. If another process has it, call `if_taken`, which may raise, and then wait.

    The system lifts a lock when its process dies. Where it offers none, a file marks the lock, and `kill -9` can leave
    that file behind. So `if_taken` is given advice to add to its message: empty, or how to remove the mark.
    """

    def take(lock: BaseFileLock, advice: str) -> AbstractContextManager[object]:
        try:
            return lock.acquire(timeout=0)
        except Timeout:
            if_taken(advice)
            return lock.acquire()

    try:
        return take(FileLock(path), "")
    except (NotImplementedError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in NO_LOCKS:
            raise
    return take(SoftFileLock(mark := path.with_name(f"{path.name}-held")), f" (if there is none, remove {mark})")
