"""The errors that mrfsolve raises on purpose. Each message is one line that names the cause."""


class MrfError(Exception):
    """Base of every error below."""


class InputError(MrfError, ValueError):
    """A file, an array or an option is not valid."""


class SolverDeclined(MrfError):
    """The solver does not apply to this model, or would not fit the memory limit."""
