"""Several searches that share their passes over the data."""

import contextvars
import functools
import queue
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
Ask = Callable[[Any], Any]


def together(searches: Sequence[Callable[[Ask], T]], answer: Callable[[list[Any]], Sequence[Any]]) -> list[T]:
    """Run each search in a thread. Once every unfinished one has asked a question, one `answer` serves them all."""
    inbox: queue.SimpleQueue[tuple[int, Any, Future[Any]] | None] = queue.SimpleQueue()
    replies: list[Future[Any]] = []
    stopped = False

    def ask(place: int, question: Any) -> Any:
        replies.append(reply := Future[Any]())
        if stopped:
            reply.cancel()
        inbox.put((place, question, reply))
        return reply.result()

    def run(place: int) -> T:
        try:
            return searches[place](functools.partial(ask, place))
        finally:
            inbox.put(None)

    with ThreadPoolExecutor(len(searches) or 1) as pool:
        running = [pool.submit(contextvars.copy_context().run, run, place) for place in range(len(searches))]
        try:
            live = len(searches)
            while asked := sorted(filter(None, [inbox.get() for _ in range(live)]), key=lambda one: one[0]):
                live = len(asked)
                for (_, _, reply), result in zip(asked, answer([one[1] for one in asked]), strict=True):
                    reply.set_result(result)
        finally:  # after an error or an interrupt, no thread is left waiting
            stopped = True
            for reply in replies:
                reply.cancel()
        return [one.result() for one in running]
