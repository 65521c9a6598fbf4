"""The only importer of redis. Each module holds the operations on one kind of stored data."""

from gisila.store.request import Op, Script
from gisila.store.store import Store

__all__ = ["Op", "Script", "Store"]
