"""The command line. Exit status: 0 stopped by a signal, 1 cannot start, 2 wrong usage."""

import argparse
import logging
import math
import os
import signal
import sys
import threading
from importlib.util import find_spec
from typing import Any

from graphfold import Tls
from graphfold.mlflow_hook.job import SECRET_VARIABLE, Server

_PROGRAM = "graphfold-mlflow-hook"
_ENVIRONMENT = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # A repeated request could register a result twice. The next poll is the retry.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "TF_CPP_MIN_LOG_LEVEL": "2",
}


def _host_and_port(text: str) -> tuple[str, int]:
    host, _, port = text.strip().rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not HOST:PORT")
    return host.strip("[]"), int(port)


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 1e6:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds, up to a million")
    return seconds


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=_PROGRAM,
        description="Registers a verified, optimized version beside each MLflow model version "
        "that has the tag graphfold.optimize=true, or whose registered model has it.",
        epilog=f"{SECRET_VARIABLE} holds the webhook's secret; without it the hook only polls.",
    )
    add = parser.add_argument

    def option(flag: str, metavar: str, default: str, meaning: str, kind: Any = str) -> None:
        add(flag, metavar=metavar, default=default, help=f"{meaning} ({default})", type=kind)

    add("--mlflow", metavar="URI", help="the tracking server (MLFLOW_TRACKING_URI)")
    option("--server", "HOST:PORT", "127.0.0.1:8710", "the graphfold server")
    option("--listen", "HOST:PORT", "127.0.0.1:8712", "for deliveries and probes", _host_and_port)
    option("--poll-interval", "SECONDS", "60", "between searches of the registry", _seconds)
    option("--timeout", "SECONDS", "1800", "for converting one version", _seconds)
    option("--experiment", "NAME", "graphfold", "holds the files of the results")
    add("--tls", action="store_true", help="use TLS to the graphfold server")
    add("--tls-ca", metavar="FILE", help="trust this authority; implies --tls")
    add("--tls-cert", metavar="FILE", help="the hook's certificate, for mutual TLS")
    add("--tls-key", metavar="FILE", help="its key")
    add("--token-file", metavar="FILE", help="send that server the first token in this file")
    return parser


def _server(arguments: argparse.Namespace) -> Server:
    files = (arguments.tls_ca, arguments.tls_cert, arguments.tls_key)
    tls = Tls(*files) if arguments.tls or any(files) else None
    server = Server(arguments.server, arguments.token_file, tls)
    # Opens no connection, but reads the files now rather than at the first model.
    server.connect().close()
    return server


def _serve(arguments: argparse.Namespace) -> None:
    import mlflow

    from graphfold.mlflow_hook.registry import Registry
    from graphfold.mlflow_hook.webhook import WebhookServer
    from graphfold.mlflow_hook.worker import Worker

    log = logging.getLogger("graphfold")
    log.setLevel(logging.INFO)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")

    try:
        registry = Registry(mlflow.MlflowClient(), arguments.experiment)
    except mlflow.MlflowException as error:
        raise ValueError(error.message) from error
    worker = Worker(registry, _server(arguments), arguments.timeout)
    secret = os.environ.get(SECRET_VARIABLE, "").strip()
    if not secret:
        log.warning("%s is not set, so the hook only polls", SECRET_VARIABLE)
    host, port = arguments.listen
    receiver = WebhookServer(host, port, secret, worker.announce)
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    log.info("listening on %s:%d", host, receiver.server_port)
    worker.run(arguments.poll_interval)


def main() -> int:
    parser = _parser()
    arguments = parser.parse_args()
    tracking_uri = (arguments.mlflow or os.environ.get("MLFLOW_TRACKING_URI", "")).strip()
    if "://" not in tracking_uri:
        parser.error("--mlflow or MLFLOW_TRACKING_URI must be a URI, such as http://HOST:5000")
    if missing := [m for m in ("mlflow", "prometheus_client", "tensorflow") if not find_spec(m)]:
        advice = "install graphfold[mlflow], and the TensorFlow that your models are served with"
        print(f"{_PROGRAM}: {missing[0]} is missing; {advice}", file=sys.stderr)
        return 1
    os.environ.update(_ENVIRONMENT | dict(os.environ), MLFLOW_TRACKING_URI=tracking_uri)
    # Unwinding ends the child and removes its files. The registry knows what is left to do.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _serve(arguments)
    except (OSError, TypeError, ValueError) as error:
        print(f"{_PROGRAM}: cannot start: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        pass
    return 0


if __name__ == "__main__":
    sys.exit(main())
