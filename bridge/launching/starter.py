"""Starts processes away from the caller's thread, since Ctrl-C halfway through a start would leave one unknown."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from bridge.errors import UsageError

_Result = TypeVar("_Result")


class Starter:
    """Does jobs one at a time, in order.

    A ThreadPoolExecutor would refuse them once the main thread has ended, though another may still be training.
    """

    def __init__(self) -> None:
        self._jobs: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._working = threading.Lock()
        self._is_closed = False

    def run(self, job: Callable[[], _Result]) -> _Result:
        """Wait for the job's result. If the wait is interrupted, the job is still done before any later one."""
        future: Future[_Result] = Future()
        self._jobs.append((job, future))
        threading.Thread(target=self._work, name="envbridge-launcher", daemon=True).start()
        return future.result()

    def _work(self) -> None:
        with self._working:
            while self._jobs:
                job, future = self._jobs.popleft()
                try:
                    if self._is_closed:
                        raise UsageError("the server is closed")
                    future.set_result(job())
                except BaseException as error:
                    future.set_exception(error)

    def close(self) -> None:
        """Wait for the job that is under way, and refuse the others."""
        with self._working:
            self._is_closed = True
