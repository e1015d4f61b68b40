"""Models to bytes, one module a format. A writer raises InputError if it would change an energy."""
