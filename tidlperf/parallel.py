"""A `map` that works ahead on two threads. It helps when the work is in numpy's loops, which release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
_THREADS = 2  # more would only wait for the GIL


def map_ahead(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, but threads work on the next few items while the caller handles a result.

    The first item is done on the calling thread, so that a single item starts no threads.
    """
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
