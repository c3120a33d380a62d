"""Sets how a process frees memory and uses it again."""

import ctypes
import gc

_M_ARENA_MAX = -8


def collect_often() -> None:
    """Undo the rare collection that suits a short command. Every process that does tasks calls this.

    Each task leaves some hundreds of objects that refer to each other, and only a collection frees those.
    """
    gc.set_threshold(2000)


def use_one_arena() -> None:
    """Make all threads that start from now on allocate from one malloc arena.

    glibc gives each thread its own, and what is freed there serves no other thread, so every arena grows to its own
    peak. Python's threads take turns anyway, so they gain no speed from that.
    """
    # macOS and musl have no `mallopt`.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
