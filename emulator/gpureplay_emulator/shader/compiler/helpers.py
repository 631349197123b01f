"""Host threads that join in on a round.

A `ThreadPoolExecutor` would do, but its futures cost about as much as a small round does.
"""

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue

_queues: list[SimpleQueue[Callable[[], None]]] = []


def call_on_helpers(count: int, function: Callable[[], None]) -> None:
    """Have `count` threads call a function, without waiting for them."""
    while len(_queues) < count:
        queue: SimpleQueue[Callable[[], None]] = SimpleQueue()
        threading.Thread(target=_serve, args=[queue], name="gpureplay-core", daemon=True).start()
        _queues.append(queue)
    for queue in _queues[:count]:
        queue.put(function)


def _serve(queue: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        queue.get()()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_queues.clear)
