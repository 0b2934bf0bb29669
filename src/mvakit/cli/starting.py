"""Making the most of the seconds in which an analysis imports its libraries."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from mvakit.runtime import threads
from mvakit.runtime.garbage import collector_paused
from mvakit.runtime.processes import in_background


@contextmanager
def starting_an_analysis(n_threads: int | None) -> Iterator[None]:
    """On a new installation, a second core compiles the largest kernel meanwhile."""
    with collector_paused(), threads.limit(n_threads):
        from mvakit.methods.trees import growing

        if threads.count() > 1 and not growing.is_compiled():
            in_background(growing.compile_kernels)
        yield
        gc.freeze()  # modules never become garbage
