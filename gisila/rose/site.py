"""What pages and actions work with."""

from collections.abc import Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from gisila.app import GisilaQueue
from gisila.instants import to_epoch_ms
from gisila.operating.model import Status
from gisila.store import Op, Store
from gisila.store.tasks.dead import DeadSummary, Pages, all_summaries

T = TypeVar("T")
PAGE_SIZE = 50


class Site:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.producer = GisilaQueue(store)
        self._pages: Pages = {}

    def dead_letters(self) -> Op[list[DeadSummary]]:
        """Only those that are new since the last look are fetched."""
        pages = dict(self._pages)  # requests are served in threads
        letters = yield from all_summaries(pages)
        self._pages = pages
        return letters


class Slice(NamedTuple, Generic[T]):
    rows: Sequence[T]
    number: int
    first: int  # counting from 1
    total: int

    @property
    def last(self) -> int:
        return self.first + len(self.rows) - 1


class Visit(NamedTuple):
    site: Site
    status: Status
    query: Mapping[str, str]

    @property
    def now(self) -> int:
        return to_epoch_ms(self.status.at)

    def get(self, name: str) -> str:
        return self.query.get(name, "").strip()

    def page_of(self, rows: Sequence[T]) -> Slice[T]:
        """A number past the end, as after rows were removed, gives the last page."""
        asked = int(self.get("page")[:9]) if self.get("page").isdecimal() else 1
        number = max(1, min(asked, -(-len(rows) // PAGE_SIZE)))
        start = (number - 1) * PAGE_SIZE
        return Slice(rows[start : start + PAGE_SIZE], number, start + 1, len(rows))
