"""The hook's HTTP side: POST /webhook, GET /metrics and GET /healthz."""

import base64
import hmac
import json
import logging
import socket
import time
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from graphfold.mlflow_hook import metrics

LARGEST_BODY = 1 << 20
# MLflow's retries keep the first timestamp, and end well within this.
LARGEST_CLOCK_GAP_SECONDS = 300

_log = logging.getLogger(__name__)


class WebhookServer(ThreadingHTTPServer):
    """Calls `announce` with the name of each model that gets a version.

    A delivery is only a hint to look at that model, so repeating one does no harm. Without a
    `secret`, every delivery is refused.
    """

    def __init__(self, host: str, port: int, secret: str, announce: Callable[[str], None]) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.secret = secret
        self.announce = announce
        super().__init__((host, port), _Handler)


class _RefusalError(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class _Handler(BaseHTTPRequestHandler):
    server: WebhookServer
    timeout = 10

    def do_GET(self) -> None:
        path = urlsplit(self.path).path
        if path == "/metrics":
            self._answer(HTTPStatus.OK, generate_latest().decode(), CONTENT_TYPE_LATEST)
        elif path == "/healthz":
            self._answer(HTTPStatus.OK, "ok\n")
        else:
            self._answer(HTTPStatus.NOT_FOUND, "try /metrics or /healthz\n")

    def do_POST(self) -> None:
        try:
            name = _model_named_in(self._signed_body())
        except _RefusalError as refusal:
            _log.warning("refused a delivery: %s", refusal)
            metrics.DELIVERIES.labels("refused").inc()
            self._answer(refusal.status, f"{refusal}\n")
            return
        if name is not None:
            self.server.announce(name)
        outcome = "ignored" if name is None else "accepted"
        metrics.DELIVERIES.labels(outcome).inc()
        self._answer(HTTPStatus.OK, f"{outcome}\n")

    def log_message(self, format: str, *args: Any) -> None:
        """Probes and scrapes would fill the log."""

    def _signed_body(self) -> bytes:
        length = _number(self.headers.get("Content-Length", ""))
        if length is None:
            raise _RefusalError(HTTPStatus.LENGTH_REQUIRED, "it has no Content-Length")
        if length > LARGEST_BODY:
            raise _RefusalError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "its body is over 1 MiB")
        body = self.rfile.read(length)
        if urlsplit(self.path).path.rstrip("/") != "/webhook":
            raise _RefusalError(HTTPStatus.NOT_FOUND, "deliveries go to /webhook")
        if not self.server.secret:
            raise _RefusalError(HTTPStatus.UNAUTHORIZED, "the hook has no secret, and only polls")

        timestamp = self.headers.get("X-MLflow-Timestamp", "")
        signed = f"{self.headers.get('X-MLflow-Delivery-Id', '')}.{timestamp}.".encode() + body
        digest = hmac.digest(self.server.secret.encode(), signed, "sha256")
        given = self.headers.get("X-MLflow-Signature", "").encode()
        if not hmac.compare_digest(given, b"v1," + base64.b64encode(digest)):
            raise _RefusalError(HTTPStatus.UNAUTHORIZED, "its signature does not match the secret")
        if abs(time.time() - (_number(timestamp) or 0)) > LARGEST_CLOCK_GAP_SECONDS:
            raise _RefusalError(
                HTTPStatus.UNAUTHORIZED, "its timestamp is over five minutes from the hook's clock"
            )
        return body

    def _answer(self, status: HTTPStatus, text: str, content_type: str = "text/plain") -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 20 else None


def _model_named_in(body: bytes) -> str | None:
    """None for an event of another kind."""
    try:
        event = json.loads(body)
        if (event["entity"], event["action"]) != ("model_version", "created"):
            return None
        return str(event["data"]["name"])
    except (KeyError, RecursionError, TypeError, ValueError):
        raise _RefusalError(HTTPStatus.BAD_REQUEST, "its body is not an MLflow event") from None
