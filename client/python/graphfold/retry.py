"""Repeats a call. The server stores nothing, so that is always safe; this decides if it helps."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import grpc

from graphfold.errors import RpcError, UnavailableError, error_of

_T = TypeVar("_T")
_LONGEST_BACKOFF_SECONDS = 5.0
# gRPC takes a deadline past its range for one that has passed.
_LONGEST_TIMEOUT_SECONDS = 1e8


@dataclass(frozen=True)
class Retry:
    """When a client tries again. Retry(attempts=1, busy_seconds=0) never does.

    Attributes:
        attempts: How often a call may end in UNAVAILABLE before that is raised.
        backoff_seconds: The wait after the first of those. It then doubles, up to 5 seconds.
        busy_seconds: How long to wait, in all, for a server that says when to come back.
    """

    attempts: int = 6
    backoff_seconds: float = 0.1
    busy_seconds: float = 60.0


def call_with_retries(
    attempt: Callable[[float | None], _T], retry: Retry, timeout: float | None
) -> _T:
    """Calls `attempt` with the seconds that are left of `timeout`, until it returns."""
    if timeout is not None and timeout > _LONGEST_TIMEOUT_SECONDS:
        timeout = None
    deadline = None if timeout is None else time.monotonic() + timeout
    waits = _Waits(retry)
    while True:
        try:
            return attempt(None if deadline is None else deadline - time.monotonic())
        except grpc.RpcError as failure:
            error = error_of(failure)
        wait = waits.after(error)
        if wait is None or (deadline is not None and time.monotonic() + wait >= deadline):
            raise error
        time.sleep(wait)


class _Waits:
    def __init__(self, retry: Retry) -> None:
        self._attempts_left = retry.attempts
        self._backoff = retry.backoff_seconds
        self._patience = retry.busy_seconds
        # Not the module's generator: training jobs seed that one, often all alike.
        self._random = random.SystemRandom()

    def after(self, error: RpcError) -> float | None:
        """The seconds until the next attempt, or None if there is to be none."""
        # Jitter keeps clients that failed together from returning together.
        jitter = self._random.uniform(1, 1.25)
        if error.retry_after is not None:
            wait = max(error.retry_after, 0.01) * jitter
            self._patience -= wait
            return wait if self._patience >= 0 else None
        self._attempts_left -= 1
        if not isinstance(error, UnavailableError) or self._attempts_left <= 0:
            return None
        wait = self._backoff * jitter
        self._backoff = min(2 * self._backoff, _LONGEST_BACKOFF_SECONDS)
        return wait
