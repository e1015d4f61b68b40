"""The example problems that ship with the package."""

from pathlib import Path


def bundled_folder() -> Path:
    """Inside the package when it was installed from a wheel, and beside it in a checkout."""
    inside = Path(__file__).with_name("problems")
    return inside if inside.is_dir() else Path(__file__).parent.with_name("problems")
