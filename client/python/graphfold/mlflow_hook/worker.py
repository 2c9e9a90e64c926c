"""Optimizes waiting versions, one at a time, as deliveries and polls find them."""

import logging
import posixpath
import secrets
import tempfile
import threading
import time
from pathlib import Path
from typing import NoReturn

from mlflow.models import Model

from graphfold.mlflow_hook import metrics
from graphfold.mlflow_hook.job import Job, Outcome, Server
from graphfold.mlflow_hook.registry import DATA_TAG, INPUT_EXAMPLE, OPTIMIZE_TAG, Registry, Source

# In characters, so that a name in any script is within the limit on labels.
_LONGEST_LABEL = 256

_log = logging.getLogger(__name__)


class Worker:
    """It remembers nothing that matters: what a crash loses, the next poll finds again."""

    def __init__(self, registry: Registry, server: Server, timeout: float) -> None:
        self._registry = registry
        self._server = server
        self._timeout = timeout
        self._announced: set[str] = set()
        self._news = threading.Condition()

    def announce(self, model_name: str) -> None:
        """Returns at once. Any thread may call it."""
        with self._news:
            self._announced.add(model_name)
            self._news.notify()

    def run(self, poll_seconds: float) -> NoReturn:
        while True:
            self._poll()
            next_poll = time.monotonic() + poll_seconds
            while (seconds_left := next_poll - time.monotonic()) > 0:
                with self._news:
                    self._news.wait_for(lambda: self._announced, seconds_left)
                    names, self._announced = sorted(self._announced), set()
                for name in names:
                    self._visit(name)

    def _poll(self) -> None:
        try:
            names = self._registry.tagged_models()
        except Exception as error:
            _log.warning("cannot search the registry: %r", str(error))
            metrics.POLLS.labels("failed").inc()
            return
        for name in names:
            self._visit(name)
        metrics.POLLS.labels("ok").inc()
        metrics.LAST_POLL.set_to_current_time()

    def _visit(self, name: str) -> None:
        try:
            for source in self._registry.waiting_versions(name):
                with metrics.SECONDS.time(), metrics.IN_PROGRESS.track_inprogress():
                    self._attempt(source)
        except Exception as error:
            _log.warning("the model %r waits for the next poll: %r", name, str(error))
            metrics.REGISTRY_ERRORS.inc()

    def _attempt(self, source: Source) -> None:
        request_id = secrets.token_hex(8)
        _log.info("optimizing %r as request %s", source.uri, request_id)
        try:
            outcome = self._optimize(source, request_id)
        except Exception as error:  # Each kind of artifact store raises its own.
            outcome = Outcome(failure=str(error) or type(error).__name__, may_pass=True)
        if not outcome.failure:
            return
        record = self._registry.postpone if outcome.may_pass else self._registry.fail
        record(source, outcome.failure)
        verdict = "postponed" if outcome.may_pass else "failed"
        _log.warning("%s %r: %r", verdict, source.uri, outcome.failure)
        metrics.VERSIONS.labels(verdict).inc()

    def _optimize(self, source: Source, request_id: str) -> Outcome:
        if source.choice != "true":
            return Outcome(
                failure=f"the tag {OPTIMIZE_TAG} is {source.choice!r}, not true or false"
            )
        if outage := self._server.obstacle():
            return outage
        with tempfile.TemporaryDirectory(prefix="graphfold-hook-") as folder:
            model = self._registry.download(source, Path(folder) / "source")
            if obstacle := _obstacle(model):
                return Outcome(failure=obstacle)
            samples = self._samples(source, Path(folder) / "samples")
            if samples is None:
                return Outcome(
                    failure=f"the tag {DATA_TAG} is {source.data!r}, which is neither "
                    f"{INPUT_EXAMPLE} nor a file among the artifacts of the version's run"
                )
            labels = {"model": source.name[:_LONGEST_LABEL], "version": str(source.version)}
            job = Job(
                str(model), folder, source.pipeline, self._server, request_id, labels, samples
            )
            outcome = job.run(self._timeout)
            if not outcome.failure and (
                result := self._registry.register(source, job.result, outcome.figures)
            ):
                _log.info("registered %r as %r", source.uri, result)
                metrics.VERSIONS.labels("optimized").inc()
            return outcome

    def _samples(self, source: Source, folder: Path) -> str | None:
        """What a job takes as its samples; None if the tag names none that exist."""
        if source.data.lower() in ("", INPUT_EXAMPLE):
            return source.data.lower()
        path = posixpath.normpath(source.data)
        if path.startswith(("/", "..")):
            return None
        file = self._registry.download_from_run(source, path, folder)
        return None if file is None else str(file)


def _obstacle(folder: Path) -> str | None:
    """What can be told without the seconds that importing TensorFlow takes."""
    if not (folder / "MLmodel").is_file():
        return "it has no MLmodel file; log it with mlflow.tensorflow or mlflow.keras"
    flavors = Model.load(folder).flavors
    if not {"tensorflow", "keras"} & flavors.keys():
        return f"it is not a TensorFlow or Keras model: its flavors are {', '.join(flavors)}"
    backend = flavors.get("keras", {}).get("keras_backend", "tensorflow")
    if backend != "tensorflow":
        return f"its Keras backend is {backend}, so its environment may lack TensorFlow"
    return None
