"""Immutable sequences whose updates share most of their memory with the old value."""

from collections.abc import Iterator
from itertools import chain
from typing import Generic, TypeVar

from fold_projections.core.values import record

T = TypeVar("T")

CHUNK = 64


@record
class Recent(Generic[T]):
    """The newest items of an endless series, and how many there have been.

    Old items go a chunk at a time, so it holds up to two chunks more than the cap.
    """

    chunks: tuple[tuple[T, ...], ...] = ()
    tail: tuple[T, ...] = ()
    total: int = 0

    def add(self, item: T, cap: int) -> "Recent[T]":
        if len(self.tail) < CHUNK:
            return Recent(self.chunks, self.tail + (item,), self.total + 1)  # noqa: RUF005
        return Recent((*self.chunks, self.tail)[-(cap // CHUNK + 1) :], (item,), self.total + 1)

    def newest(self, count: int) -> tuple[T, ...]:
        return tuple(self)[-count:] if count else ()

    def __iter__(self) -> Iterator[T]:
        return chain(*self.chunks, self.tail)

    def __reversed__(self) -> Iterator[T]:
        return chain.from_iterable(map(reversed, (self.tail, *reversed(self.chunks))))
