"""A progress bar that stays out of logs and of quick calls."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import auto, std

Advance = Callable[[float], object]

_PATIENCE_SECONDS = 2


class _Bar(auto.tqdm):
    """A bar that leaves nothing behind. tqdm's own starts a thread that never ends."""

    monitor_interval = 0


# tqdm's default adds a lock between processes, and making one fixes their start method for good.
_Bar.set_lock(std.TqdmDefaultWriteLock.th_lock)


def progress_bar(total: int | None, description: str, progress: bool | None, **look: Any) -> Any:
    """With `progress=None`, a bar shows on a terminal or in a notebook once work is slow."""
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return _Bar(
        total=total,
        desc=description,
        disable=not (is_watched if progress is None else progress),
        delay=_PATIENCE_SECONDS if progress is None else 0,
        leave=False,
        **look,
    )


@contextmanager
def share_bar(description: str, progress: bool | None) -> Iterator[Advance]:
    """A progress bar in whole per cents, and the function that adds a share of the work to it."""
    done = 0.0
    with progress_bar(100, description, progress) as bar:

        def advance(share: float) -> None:
            nonlocal done
            before, done = done, min(1.0, done + share)
            bar.update(int(100 * done) - int(100 * before))

        yield advance
