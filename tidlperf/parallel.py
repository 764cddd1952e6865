"""Work done ahead on two threads. It pays for numpy's loops, which release the interpreter."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
_THREADS = 2  # more would only wait for the interpreter


def map_ahead(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, but it works a few items ahead. The first is done alone, so short work starts no thread."""
    items = iter(items)
    yield from map(work, islice(items, 1))
    try:
        second = next(items)
    except StopIteration:
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_THREADS) as pool:
        pending = deque([pool.submit(work, second)])
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
