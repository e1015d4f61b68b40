"""Writing a file whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from mrfsolve.errors import InputError


@contextmanager
def whole_file(path: str) -> Iterator[BinaryIO]:
    """A stream whose bytes take the path's place only once they are all written. With none, the path is left alone.

    Devices and pipes are written directly.
    """
    is_device = os.path.exists(path) and not os.path.isfile(path)
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    draft = path if is_device else os.path.join(folder, f".{name[:50]}.{os.getpid()}.part")
    try:
        with open(draft, "wb") as stream:
            yield stream
        if not is_device and os.path.getsize(draft):
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            os.replace(draft, target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise cannot_write(path, error) from None
    finally:
        if not is_device:
            with suppress(OSError):
                os.remove(draft)


def save(path: str, data: bytes) -> None:
    with whole_file(path) as stream:
        stream.write(data)


def check_writable(path: str) -> None:
    """So that a mistyped path is found before the work, not after it."""
    folder = os.path.dirname(os.path.realpath(path))
    if os.path.isdir(path) or not os.path.isdir(folder):
        code = errno.EISDIR if os.path.isdir(path) else errno.ENOENT
    elif not os.access(path if os.path.exists(path) else folder, os.W_OK):
        code = errno.EACCES
    else:
        return
    raise cannot_write(path, OSError(code, os.strerror(code)))


def cannot_write(path: str, error: OSError) -> InputError:
    return InputError(f"{path}: cannot be written: {(error.strerror or str(error)).lower()}")
