"""Writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from mrfsolve.errors import InputError


@contextmanager
def whole_file(path: str) -> Iterator[BinaryIO]:
    """A stream whose bytes take the path's place only once they are all written. Devices are written directly."""
    is_device = os.path.exists(path) and not os.path.isfile(path)
    folder, name = os.path.split(os.path.realpath(path))
    draft = path if is_device else os.path.join(folder, f".{name[:100]}.{os.getpid()}.part")
    try:
        with open(draft, "wb") as stream:
            yield stream
        if not is_device:
            os.replace(draft, os.path.join(folder, name))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {(error.strerror or str(error)).lower()}") from None
    finally:
        if not is_device:
            with suppress(OSError):
                os.remove(draft)
