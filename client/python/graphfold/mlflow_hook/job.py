"""One conversion, as the hook hands it to a child process."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from graphfold import Client, Tls, errors

SECRET_VARIABLE = "GRAPHFOLD_WEBHOOK_SECRET"
_NOT_THE_MODELS_FAULT = (errors.AuthenticationError, errors.BusyError, errors.UnavailableError)
_PROBE_SECONDS = 30


@dataclass(frozen=True)
class Server:
    """How to reach the graphfold server."""

    address: str
    token_file: str | None = None
    tls: Tls | None = None

    def connect(self) -> Client:
        return Client(self.address, tls=self.tls, token_file=self.token_file)

    def obstacle(self) -> "Outcome | None":
        """Asked first, so that an outage costs no download and no import of TensorFlow."""
        try:
            with self.connect() as client:
                client.list_passes(timeout=_PROBE_SECONDS)
        except errors.GraphfoldError as error:
            return replace(Outcome.of(error), may_pass=True)
        return None


@dataclass(frozen=True)
class Outcome:
    """The figures of a verified result, or why there is none."""

    figures: dict[str, str] = field(default_factory=dict)
    failure: str = ""
    # Whether the failure lies with something other than the model, and so may pass.
    may_pass: bool = False

    @staticmethod
    def of(error: errors.GraphfoldError) -> "Outcome":
        side = "the graphfold server: " if isinstance(error, errors.RpcError) else ""
        return Outcome(failure=f"{side}{error}", may_pass=isinstance(error, _NOT_THE_MODELS_FAULT))


@dataclass(frozen=True)
class Job:
    """Converts the MLflow model in `source`. Everything that it writes goes under `folder`."""

    source: str
    folder: str
    pipeline: str
    server: Server
    # These find the call in the server's log.
    request_id: str
    labels: dict[str, str]
    # A file of samples, INPUT_EXAMPLE, or empty for none.
    samples: str = ""

    @property
    def result(self) -> Path:
        return Path(self.folder) / "result"

    def run(self, timeout: float) -> Outcome:
        """A child keeps TensorFlow's memory and crashes, and a model's own code, from the hook."""
        # An int8 result runs only with oneDNN, which TensorFlow turns on for some CPUs only.
        environment = {"TF_ENABLE_ONEDNN_OPTS": "1", **os.environ}
        environment.pop(SECRET_VARIABLE, None)
        try:
            status = subprocess.run(
                [sys.executable, "-m", "graphfold.mlflow_hook.conversion"],
                input=json.dumps(asdict(self)).encode(),
                stdout=sys.stderr,
                env=environment,
                timeout=timeout,
            ).returncode
        except subprocess.TimeoutExpired:
            return Outcome(failure=f"the conversion took over {timeout:g} seconds (--timeout)")
        if status == 0:
            return Outcome(**json.loads(self._outcome_file.read_text()))
        if status < 0 and -status not in (signal.SIGINT, signal.SIGTERM):
            return Outcome(failure=f"the conversion crashed: {signal.strsignal(-status)}")
        return Outcome(failure="the conversion was cut off; see the hook's log", may_pass=True)

    @staticmethod
    def receive() -> "Job":
        """In the child."""
        fields = json.load(sys.stdin)
        server = fields.pop("server")
        tls = server.pop("tls")
        return Job(**fields, server=Server(**server, tls=tls and Tls(**tls)))

    def answer(self, outcome: Outcome) -> None:
        """In the child."""
        self._outcome_file.write_text(json.dumps(asdict(outcome)))

    @property
    def _outcome_file(self) -> Path:
        return Path(self.folder) / "outcome.json"
