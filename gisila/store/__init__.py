"""Reads and writes everything that Gisila keeps in Redis. No other package imports redis.

Each folder holds the operations on one kind of data, with the Python beside the Lua scripts that it calls.
"""

from gisila.store.request import Op, Script
from gisila.store.store import Store

__all__ = ["Op", "Script", "Store"]
