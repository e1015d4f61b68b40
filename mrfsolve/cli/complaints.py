"""One-line messages for standard error."""

import sys


def printable(text: object) -> str:
    """Text from a file, with anything that a terminal would act on spelt out."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


def complain(message: str) -> None:
    print(f"mrfsolve: {printable(message)}", file=sys.stderr, flush=True)
