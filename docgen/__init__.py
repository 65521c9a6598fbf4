"""Writes docs/reference/python.md from the source. It is not part of the wheel."""
