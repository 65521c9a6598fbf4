"""Turns resources into the objects that run them. No I/O."""
