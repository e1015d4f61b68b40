"""The cores and the memory that this process may use."""

import gc
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from mrfsolve.errors import InputError

_UNITS = "kmgt"


def _cgroup_numbers(*names: str) -> list[int]:
    """The numbers in a container's control-group files; none if there is no limit."""
    with suppress(OSError, ValueError):
        words = []
        for name in names:
            with open(f"/sys/fs/cgroup/{name}") as file:
                words += file.read().split()
        return [int(word) for word in words]
    return []


@cache
def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _cgroup_numbers("cpu.max") or _cgroup_numbers("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(cores, math.ceil(quota[0] / quota[1])) if quota and quota[0] > 0 else cores


def available_memory() -> int:
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    limits = [psutil.virtual_memory().available]
    limits += [
        cap - used.rss for cap in _cgroup_numbers("memory.max") or _cgroup_numbers("memory/memory.limit_in_bytes")
    ]
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(cap - used.vms)
    return max(0, min(limits))


@contextmanager
def without_collection() -> Iterator[None]:
    """For making millions of objects and no cycles, where Python's garbage collector would take most of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def parse_size(text: str) -> int:
    """Bytes, from a size such as 512M, 4GB or 1.5GiB. Units are powers of 1024."""
    match = re.fullmatch(r"\s*(\d+\.?\d*(?:e\+?\d\d?)?|\.\d+)\s*(?:([kmgt])i?)?b?\s*", text.lower())
    if not match:
        raise InputError(f"{text!r} is not a size; write one like 512M or 4GB")
    return int(float(match[1]) * 1024 ** (_UNITS.index(match[2]) + 1 if match[2] else 0))


def format_size(size: float) -> str:
    power = min(len(_UNITS), int(math.log(max(min(size, 1e300), 1), 1024)))
    value = size / 1024**power
    number = f"{value:.0f}" if 100 <= value < 10_000 else f"{value:.3g}"
    return f"{number} {_UNITS[power - 1].upper() if power else ''}B"
