"""The frozen Model, its builders, and the questions that can be asked of its structure."""
