"""A loader that shows each of its batches to a run."""

from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, Generic, TypeVar, cast

B = TypeVar("B")


class Watched(Generic[B]):
    """It can be read as often as the loader can, and has the loader's length and attributes."""

    def __init__(self, loader: Iterable[B], saw: Callable[[B], None]) -> None:
        self._loader, self._saw = loader, saw

    def __iter__(self) -> Iterator[B]:
        for batch in self._loader:
            self._saw(batch)
            yield batch

    def __next__(self) -> B:
        self._saw(batch := next(cast(Iterator[B], self._loader)))
        return batch

    def __len__(self) -> int:
        return len(cast(Sized, self._loader))

    def __bool__(self) -> bool:
        return bool(self._loader)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)
