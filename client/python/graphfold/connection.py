"""The channel to the replicas, with credentials that follow their files."""

import codecs
import json
import os
import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import grpc

from graphfold.model_files import PathLike

# The health check steers calls away from a replica that is draining.
_SERVICE_CONFIG = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "healthCheckConfig": {"serviceName": ""},
}
_CHANNEL_OPTIONS = [
    ("grpc.service_config", json.dumps(_SERVICE_CONFIG)),
    # Notices a replica that vanished while it worked.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
    # A report's diffs grow with the graph.
    ("grpc.max_receive_message_length", -1),
    # By default gRPC waits 1 to 120 seconds to reconnect, and fails every retry meanwhile.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 2000),
]
# It may follow a token in a file, and only the server reads it.
_TOKEN_NAME = re.compile(r"(?<=\S)[ \t]+name=\S+\s*$")


@dataclass(frozen=True)
class Tls:
    """PEM files. Without `ca`, gRPC's public roots count. Mutual TLS needs the other two."""

    ca: PathLike | None = None
    certificate: PathLike | None = None
    key: PathLike | None = None

    def __post_init__(self) -> None:
        if (self.certificate is None) != (self.key is None):
            raise TypeError("mutual TLS needs both certificate= and key=")


class Connection:
    """Reads its files anew for each call, and keeps what it last read if they are unusable."""

    def __init__(
        self, address: str, tls: Tls | None, token: str | None, token_file: PathLike | None
    ) -> None:
        if token is not None and token_file is not None:
            raise TypeError("give token= or token_file=, not both")
        self._address = _checked_address(address)
        self._tls = tls
        self._token_file = token_file
        self._token = None if token is None else _checked_token(token)
        self._pems: list[bytes | None] = []
        self._lock = threading.Lock()
        self._is_closed = False
        self._reload_token()
        if tls is None:
            self._channel = grpc.insecure_channel(self._address, _CHANNEL_OPTIONS)
        self._reload_tls()

    def for_call(self) -> tuple[grpc.Channel, list[tuple[str, str]]]:
        """The channel and the metadata for one attempt."""
        with self._lock:
            if self._is_closed:
                raise ValueError("the client is closed")
            for reload in (self._reload_token, self._reload_tls):
                # A file that is being replaced may be missing or empty for a moment.
                with suppress(OSError, ValueError):
                    reload()
            metadata = [("authorization", f"Bearer {self._token}")] if self._token else []
            return self._channel, metadata

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._channel.close()

    def _reload_token(self) -> None:
        if self._token_file is not None:
            self._token = _first_token_in(self._token_file)

    def _reload_tls(self) -> None:
        if self._tls is None:
            return
        files = (self._tls.ca, self._tls.key, self._tls.certificate)
        pems = [None if file is None else _read_pem(file) for file in files]
        if pems != self._pems:
            # gRPC closes the old channel once its last call has let go of it.
            credentials = grpc.ssl_channel_credentials(*pems)
            self._channel = grpc.secure_channel(self._address, credentials, _CHANNEL_OPTIONS)
            self._pems = pems


def _checked_address(address: str) -> str:
    address = address.strip()
    if not address or address.lower().startswith(("http://", "https://")):
        raise ValueError(f"the server's address is HOST:PORT, not {address!r}")
    return address


def _checked_token(token: str) -> str:
    token = token.removeprefix("\ufeff").strip()
    # gRPC's own complaint would quote the token.
    if not (token and token.isascii() and token.isprintable()) or " " in token:
        raise ValueError("a token is one line of printable ASCII without spaces")
    return token


def _first_token_in(file: PathLike) -> str:
    for line in Path(file).read_text("utf-8-sig", errors="replace").splitlines():
        if line.strip() and not line.lstrip().startswith("#"):
            return _checked_token(_TOKEN_NAME.sub("", line))
    raise ValueError(f"{os.fspath(file)!r} holds no token")


def _read_pem(file: PathLike) -> bytes:
    pem = Path(file).read_bytes().removeprefix(codecs.BOM_UTF8)
    # gRPC would report either as a server that cannot be reached.
    if b"-----END " not in pem or b"ENCRYPTED" in pem:
        raise ValueError(f"{os.fspath(file)!r} is not an unencrypted PEM file")
    return pem
