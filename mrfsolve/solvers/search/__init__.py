"""Searching among labellings."""
