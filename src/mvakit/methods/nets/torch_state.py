"""PyTorch's devices, and its global settings."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

import torch

from mvakit.errors import Error
from mvakit.runtime import threads

CPU = torch.device("cpu")
_state_lock = RLock()  # the random state belongs to the process, not to a thread
os.register_at_fork(
    before=_state_lock.acquire,
    after_in_parent=_state_lock.release,
    after_in_child=_state_lock.release,
)


def has_accelerator() -> bool:
    """If there is one, PyTorch cannot train in a forked process, even on the CPU."""
    return torch.accelerator.is_available()


def find_device(name: str) -> torch.device:
    """The device of this name, which must exist. `auto` is the first CUDA GPU, or the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, colon, number = name.partition(":")
    if name == "cpu":
        return CPU
    if kind != "cuda" or (colon and not number.isdecimal()):
        raise Error(f"device cannot be {name!r}. Give 'auto', 'cpu', 'cuda' or 'cuda:N'.")
    n_gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(number or 0) >= n_gpus:
        if not torch.backends.cuda.is_built():
            cause = f"this build of PyTorch ({torch.__version__}) cannot use a GPU"
        elif n_gpus > 1:
            cause = f"PyTorch finds {n_gpus} GPUs"
        else:
            cause = f"PyTorch finds {n_gpus or 'no'} GPU"
        raise Error(f"device is {name!r}, but {cause}. Set device to 'cpu' or 'auto'.")
    return torch.device("cuda", int(number or 0))


@contextmanager
def borrowed_torch_state(
    seed: int, max_threads: int, n_jobs: int | None, device: torch.device = CPU
) -> Iterator[None]:
    """Set PyTorch's seed, threads, float32 and gradients for one job, and restore them after."""
    gpus = [] if device == CPU else [device.index]
    with _state_lock, torch.random.fork_rng(gpus), torch.enable_grad(), threads.limit(n_jobs):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        n_threads, dtype = torch.get_num_threads(), torch.get_default_dtype()
        torch.set_default_dtype(torch.float32)
        torch.set_num_threads(min(threads.count(), max_threads))
        try:
            yield
        except torch.OutOfMemoryError:
            raise Error(
                f"The network does not fit in the memory of {device}. Lower batch_size, or make "
                "the network smaller."
            ) from None
        finally:
            torch.set_num_threads(n_threads)
            torch.set_default_dtype(dtype)
