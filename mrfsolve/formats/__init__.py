"""Files to Models and back, one module a format."""
