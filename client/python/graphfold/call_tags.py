"""What a caller says about a call, so that it can be found in the server's log."""

import os
import re
from collections.abc import Mapping, Sequence

Metadata = Sequence[tuple[str, str | bytes]]

MOST_LABELS = 16
MOST_LABEL_BYTES = 2048
_REQUEST_ID = re.compile(r"[!-~]{1,64}")
_LABEL_KEY = re.compile(r"[A-Za-z0-9_./-]+")
# The server checks the fields. This much tells a traceparent from other text.
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]*)?")


def call_tags(
    request_id: str | None, labels: Mapping[str, object] | None, traceparent: str | None
) -> Metadata:
    """Raises ValueError for what a server would refuse or drop, before any work is spent."""
    return [*_request_id(request_id), *_labels(labels or {}), *_traceparent(traceparent)]


def _request_id(given: str | None) -> Metadata:
    text = "" if given is None else str(given).strip()
    if not text:
        return []
    if not _REQUEST_ID.fullmatch(text):
        raise ValueError(
            f"request_id= is up to 64 printable ASCII characters without spaces, not {text!r}"
        )
    return [("x-request-id", text)]


def _labels(labels: Mapping[str, object]) -> Metadata:
    for key in labels:
        if not _LABEL_KEY.fullmatch(key):
            raise ValueError(f"a label's key is made of letters, digits and '_-./', not {key!r}")
    assignments = [f"{key}={value}".encode() for key, value in labels.items()]
    size = sum(len(assignment) - len("=") for assignment in assignments)
    if len(labels) > MOST_LABELS or size > MOST_LABEL_BYTES:
        raise ValueError(
            f"a call takes at most {MOST_LABELS} labels of {MOST_LABEL_BYTES} bytes in all, "
            f"not {len(labels)} of {size}"
        )
    return [("graphfold-label-bin", assignment) for assignment in assignments]


def _traceparent(given: str | None) -> Metadata:
    # Tracing tools hand their context to a child process in this variable.
    text = (os.environ.get("TRACEPARENT", "") if given is None else given).strip()
    if _TRACEPARENT.fullmatch(text):
        return [("traceparent", text)]
    if given:
        raise ValueError(f"{given!r} is not a W3C traceparent")
    return []
