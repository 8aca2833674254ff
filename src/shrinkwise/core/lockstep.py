"""Jobs that are written as if alone, but whose costly requests are served together."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
JOBS_AT_ONCE = 1000


def in_lockstep(
    job: Callable[[Any, Callable[[Any], Any]], T],
    keys: Sequence[Any],
    serve: Callable[[dict[Any, Any]], dict[Any, Any]],
) -> dict[Any, T]:
    """`job(key, ask)` for each key. `ask(request)` waits until all have asked, and are served.

    Each job has a thread only to keep its place: no two run at the same time.
    """
    results: dict[Any, T] = {}
    for start in range(0, len(keys), JOBS_AT_ONCE):
        waiting = {key: _Paused(job, key) for key in keys[start : start + JOBS_AT_ONCE]}
        try:
            answers = dict.fromkeys(waiting)
            while waiting:
                requests = {key: paused.resumed(answers[key]) for key, paused in waiting.items()}
                for key in [key for key, paused in waiting.items() if paused.done]:
                    results[key], _ = requests.pop(key), waiting.pop(key)
                answers = serve(requests) if requests else {}
        finally:
            for paused in waiting.values():
                paused.cancel()
    return {key: results[key] for key in keys}


class _Paused:
    def __init__(self, job: Callable[[Any, Any], Any], key: Any) -> None:
        self.done = False
        self._in: SimpleQueue[Any] = SimpleQueue()
        self._out: SimpleQueue[Any] = SimpleQueue()
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(job, key), daemon=True)

    def _run(self, job: Callable[[Any, Any], Any], key: Any) -> None:
        result = None
        try:
            result = job(key, self._ask)
        except BaseException as error:
            self._error = error
        self.done = True
        self._out.put(result)

    def _ask(self, request: Any) -> Any:
        self._out.put(request)
        if (answer := self._in.get()) is CancelledError:
            raise CancelledError
        return answer

    def resumed(self, answer: Any) -> Any:
        """Its next request, or its result."""
        if self._thread.ident is None:
            self._thread.start()
        else:
            self._in.put(answer)
        message = self._out.get()
        if self._error is not None:
            raise self._error
        return message

    def cancel(self) -> None:
        self._in.put(CancelledError)
