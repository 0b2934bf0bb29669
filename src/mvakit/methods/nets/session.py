"""PyTorch's global state: borrowed for one job, and left as it was found."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

import torch

from mvakit import threads
from mvakit.errors import Error

CPU = torch.device("cpu")
_one_at_a_time = RLock()  # the random state belongs to the process, not to a thread


def find_device(name: str) -> torch.device:
    """`auto` is the first CUDA GPU if there is one. A GPU that is named must exist."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, colon, number = name.partition(":")
    if name == "cpu":
        return CPU
    if kind != "cuda" or (colon and not number.isdecimal()):
        raise Error(f"device cannot be {name!r}. Give 'auto', 'cpu', 'cuda' or 'cuda:N'.")
    found = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(number or 0) >= found:
        cause = f"PyTorch finds {found or 'no'} GPU{'s' * (found > 1)}"
        if not torch.backends.cuda.is_built():
            cause = f"this build of PyTorch ({torch.__version__}) cannot use a GPU"
        raise Error(f"device is {name!r}, but {cause}. Set device to 'cpu' or 'auto'.")
    return torch.device("cuda", int(number or 0))


@contextmanager
def session(
    seed: int, most_threads: int, n_jobs: int | None, device: torch.device = CPU
) -> Iterator[None]:
    """Seeded, in float32, with gradients on, and on mvakit's number of threads."""
    gpus = [] if device == CPU else [device.index]
    with _one_at_a_time, torch.random.fork_rng(gpus), torch.enable_grad(), threads.limit(n_jobs):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        before, dtype = torch.get_num_threads(), torch.get_default_dtype()
        torch.set_default_dtype(torch.float32)
        torch.set_num_threads(min(threads.count(), most_threads))
        try:
            yield
        except torch.OutOfMemoryError:
            raise Error(
                f"The network does not fit in the memory of {device}. Lower batch_size, or make "
                "the network smaller."
            ) from None
        finally:
            torch.set_num_threads(before)
            torch.set_default_dtype(dtype)
