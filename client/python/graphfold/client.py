"""The client of a graphfold server, or of several replicas."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from graphfold.call_tags import Metadata, call_tags
from graphfold.connection import Connection, Tls
from graphfold.errors import ProtocolError
from graphfold.exchange import SERVICE, Upload, exchange
from graphfold.exports import Export, check_stays_in_memory, exported
from graphfold.model_files import PathLike, checkpoint_beside, locate
from graphfold.options import endpoint_options, listed_names, weight_storage
from graphfold.packing import (
    check_keeps_files,
    held_back,
    pack,
    pack_to_read,
    release,
    with_checkpoint,
)
from graphfold.parts import Parcel, Part
from graphfold.progress_line import ProgressLine
from graphfold.result_check import result_check
from graphfold.results import DiffResult, InspectResult, Result, VerifyGraphResult
from graphfold.retry import Retry, call_with_retries
from graphfold.sample_files import with_samples
from graphfold.v1.description_pb2 import DiffOptions, InspectOptions, VerifyOptions
from graphfold.v1.model_pb2 import OptimizeOptions
from graphfold.v1.service_pb2 import (
    DiffRequest,
    DiffResponse,
    InspectRequest,
    InspectResponse,
    ListPassesRequest,
    ListPassesResponse,
    OptimizeRequest,
    OptimizeResponse,
    Rendering,
    VerifyRequest,
    VerifyResponse,
)

_NO_RESULT = "the server ended the call without a result"


@dataclass(frozen=True)
class Progress:
    """The pass `pass_name` is starting. A retry counts from 0 again."""

    pass_name: str
    passes_done: int
    passes_total: int


class Client:
    """One connection to each replica at `address`. Any number of threads may share it.

    Args:
        address: HOST:PORT or another gRPC target. Calls take turns among the addresses that it
            resolves to, so "ipv4:10.0.0.1:8710,10.0.0.2:8710" names two replicas.
        tls: Without it, the connection is plaintext.
        token: A bearer token.
        token_file: A file whose first token is sent. Like those of `tls`, it may be replaced
            while the client lives.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:8710",
        *,
        tls: Tls | None = None,
        token: str | None = None,
        token_file: PathLike | None = None,
        retry: Retry | None = None,
    ) -> None:
        self._retry = retry or Retry()
        self._connection = Connection(address, tls, token, token_file)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def optimize(
        self,
        model: Any,
        destination: PathLike | None = None,
        *,
        verify: Any = None,
        tolerance: float | None = None,
        min_sqnr: float | None = None,
        data: Any = None,
        verify_graph: bool = False,
        input_signature: Any = None,
        inputs: str | Iterable[str] = (),
        outputs: str | Iterable[str] = (),
        passes: str = "",
        constants: Mapping[str, Any] | None = None,
        shapes: Mapping[str, Iterable[int | None]] | None = None,
        signature: str | Iterable[str] = "",
        weights: str | None = None,
        checkpoint: PathLike | None = None,
        diffs: bool = True,
        timeout: float | None = None,
        progress: bool = True,
        on_progress: Callable[[Progress], object] | None = None,
        request_id: str | None = None,
        labels: Mapping[str, object] | None = None,
        traceparent: str | None = None,
    ) -> Result:
        """Runs `passes` on `model`. The result is the pair of the new model and the report.

        Args:
            model: A Keras model, a tf.function, a tf.Module, or the path of a .keras, .h5, .pb,
                .pbtxt or .meta file or of a SavedModel. Or a graph in memory: a GraphDef or its
                bytes, a MetaGraphDef, or a frozen concrete function.
            destination: Where the result goes, whole or not at all. Its extension picks the format.
                Without it, a graph in memory comes back as one of the same kind.
            verify: Samples on which the result must give the model's values, in TensorFlow. True
                stands for `data`, or else random ones. If it does not, VerificationError is raised
                and nothing is written.
            tolerance: The error that `verify` allows, as a share of an output's largest magnitude.
            min_sqnr: The decibels of signal over noise that `verify` asks for instead. A pipeline
                that quantizes has a default of 20, or 3 below what its report measured.
            data: Samples for the passes that calibrate, and for `verify_graph`: an array, a list
                or dictionary of arrays, or a .npz file.
            verify_graph: Whether the engine compares the result with the model in its own runtime,
                which needs no TensorFlow. If they differ, GraphVerificationError is raised.
            input_signature: A tf.TensorSpec for each argument of a model that knows no shapes.
            inputs: Names of the nodes that callers feed.
            outputs: Names of the nodes or tensors to keep. The default is the graph's sinks.
            passes: The pipeline. The default is "inference".
            constants: Values for placeholders that are to become constants.
            shapes: Shapes to fix for inputs. None leaves a size as the model declares it.
            signature: The signature of a SavedModel to keep, or a list of them.
            weights: How a SavedModel result holds its weights: "constants" or "variables".
            checkpoint: The prefix of a checkpoint to freeze variables from.
            diffs: Whether the report lists each rewrite, which the HTML page needs.
            timeout: Seconds for the server's part of the call, retries included.
            progress: Whether a terminal or a notebook shows how far the call is.
            on_progress: Called in this thread. An exception from it cancels the call.
            request_id: Names the call in the report and in the server's log. The default is random.
            labels: Text for the server's log, such as {"team": "search"}.
            traceparent: The W3C trace context. The default is the variable TRACEPARENT.
        """
        tags = call_tags(request_id, labels, traceparent)
        options = endpoint_options(inputs, outputs, constants, shapes, signature)
        options.passes = passes or ""
        options.weights = weight_storage(weights)
        options.omit_diffs = not diffs
        options.verify = verify_graph
        if verify is True and data is not None:
            verify = data
        destination = destination or None
        if destination is None:
            check_stays_in_memory(model)
        with ProgressLine(progress) as line, ExitStack() as stack:
            line.show("Reading the model")
            source = stack.enter_context(
                exported(model, input_signature, as_path=destination is not None)
            )
            check = result_check(verify, source, options, checkpoint, tolerance, min_sqnr)
            parcel = with_checkpoint(pack(source.model, destination, options), checkpoint)
            parcel = with_samples(parcel, data, source.input_names)
            if destination is not None:
                check_keeps_files(source.model, parcel, destination, verify)
            request = _optimize_request(parcel, options, source.name)
            is_held_back = check is not None and destination is not None
            sent = stack.enter_context(held_back(source.model, parcel)) if is_held_back else parcel
            attempt = partial(self._optimize, request, sent, line, on_progress, tags=tags)
            optimized, answer = call_with_retries(attempt, self._retry, timeout)
            verification = None
            if check is not None:
                line.show("Verifying in TensorFlow")
                verification = check(optimized, answer.report)
            if is_held_back:
                optimized = release(optimized, answer.model, parcel)
        answer.report.notes.extend(parcel.notes)
        return Result(optimized, answer.report, answer.text, answer.html, verification)

    def inspect(
        self,
        model: Any,
        *,
        input_signature: Any = None,
        outputs: str | Iterable[str] = (),
        checkpoint: PathLike | None = None,
        timeout: float | None = None,
        progress: bool = True,
        request_id: str | None = None,
        labels: Mapping[str, object] | None = None,
        traceparent: str | None = None,
    ) -> InspectResult:
        """What is in `model`, and what optimizing it would do. The arguments are optimize's."""
        tags = call_tags(request_id, labels, traceparent)
        with ProgressLine(progress) as line, exported(model, input_signature) as source:
            if checkpoint is None and source.is_users_path:
                checkpoint = checkpoint_beside(source.model)
            parcel = with_checkpoint(pack_to_read(source.model), checkpoint)
            options = InspectOptions(
                outputs=listed_names(outputs),
                path=os.fsencode(source.name),
                checkpoint_prefix=os.fsencode(checkpoint or ""),
                stem=os.fsencode(_stem(source)),
                omit_command=not source.is_users_path,
            )
            header = InspectRequest.Header(model=parcel.header(), options=options)
            request = InspectRequest(header=header)
            ask = partial(
                self._ask, "Inspect", request, parcel.parts, InspectResponse, line, tags=tags
            )
            answer = call_with_retries(ask, self._retry, timeout)
        return InspectResult(answer.inspection, answer.text)

    def diff(
        self,
        before: Any,
        after: Any,
        *,
        timeout: float | None = None,
        progress: bool = True,
        request_id: str | None = None,
        labels: Mapping[str, object] | None = None,
        traceparent: str | None = None,
    ) -> DiffResult:
        """How two models differ in nodes, attributes and weights. Each is as for optimize."""
        tags = call_tags(request_id, labels, traceparent)
        with ProgressLine(progress) as line, exported(before) as old, exported(after) as new:
            first, second = pack_to_read(old.model), pack_to_read(new.model)
            names = DiffOptions(before_path=os.fsencode(old.name), after_path=os.fsencode(new.name))
            header = DiffRequest.Header(before=first.header(), after=second.header(), options=names)
            parts = [*first.parts, *second.parts]
            ask = partial(
                self._ask, "Diff", DiffRequest(header=header), parts, DiffResponse, line, tags=tags
            )
            answer = call_with_retries(ask, self._retry, timeout)
        return DiffResult(answer.comparison, answer.text)

    def verify_graph(
        self,
        before: Any,
        after: Any,
        *,
        data: Any = None,
        min_sqnr: float | None = None,
        inputs: str | Iterable[str] = (),
        outputs: str | Iterable[str] = (),
        constants: Mapping[str, Any] | None = None,
        shapes: Mapping[str, Iterable[int | None]] | None = None,
        signature: str | Iterable[str] = "",
        checkpoint: PathLike | None = None,
        timeout: float | None = None,
        progress: bool = True,
        request_id: str | None = None,
        labels: Mapping[str, object] | None = None,
        traceparent: str | None = None,
    ) -> VerifyGraphResult:
        """Runs two models in the engine's own runtime, as `graphfold verify` does.

        With `min_sqnr`, each sample must hold that many decibels of signal over noise, and need not
        give equal values. The other arguments are those of optimize, for `before`.
        """
        tags = call_tags(request_id, labels, traceparent)
        made_with = endpoint_options(inputs, outputs, constants, shapes, signature)
        options = VerifyOptions(made_with=made_with, min_sqnr=min_sqnr)
        with ProgressLine(progress) as line, exported(before) as old, exported(after) as new:
            first = with_checkpoint(pack_to_read(old.model), checkpoint)
            first = with_samples(first, data, old.input_names)
            second = pack_to_read(new.model)
            options.before_path, options.after_path = os.fsencode(old.name), os.fsencode(new.name)
            options.made_with.inputs[:] = list(made_with.inputs) or first.inputs
            options.made_with.outputs[:] = list(made_with.outputs) or first.outputs
            header = VerifyRequest.Header(
                before=first.header(), after=second.header(), options=options
            )
            request = VerifyRequest(header=header)
            parts = [*first.parts, *second.parts]
            ask = partial(self._ask, "Verify", request, parts, VerifyResponse, line, tags=tags)
            answer = call_with_retries(ask, self._retry, timeout)
        return VerifyGraphResult(answer.verification, answer.text)

    def list_passes(self, *, timeout: float | None = None) -> ListPassesResponse:
        """The passes and named pipelines that the server offers."""
        return call_with_retries(self._list_passes, self._retry, timeout)

    def _list_passes(self, timeout: float | None) -> ListPassesResponse:
        channel, metadata = self._connection.for_call()
        call = channel.unary_unary(
            SERVICE + "ListPasses",
            ListPassesRequest.SerializeToString,
            ListPassesResponse.FromString,
        )
        return call(ListPassesRequest(), timeout, metadata)

    def _optimize(
        self,
        request: OptimizeRequest,
        parcel: Parcel,
        line: ProgressLine,
        on_progress: Callable[[Progress], object] | None,
        timeout: float | None,
        *,
        tags: Metadata,
    ) -> tuple[Any, OptimizeResponse.Result]:
        upload = Upload(request, parcel.parts, line, tags)
        with exchange(self._connection, "Optimize", upload, OptimizeResponse, timeout) as responses:
            for response in responses:
                if response.HasField("result"):
                    upload.raise_error()
                    _check_was_verified(request, response.result)
                    chunks = _download(response.result, responses, line)
                    return parcel.unpack(response.result.model, chunks), response.result
                if response.HasField("progress"):
                    step = response.progress
                    line.show(f"Pass {step.passes_done + 1} of {step.passes_total}")
                    if on_progress is not None:
                        on_progress(Progress(step.pass_name, step.passes_done, step.passes_total))
            raise ProtocolError(_NO_RESULT)

    def _ask(
        self,
        method: str,
        request: Any,
        parts: Sequence[Part],
        response_type: Any,
        line: ProgressLine,
        timeout: float | None,
        *,
        tags: Metadata,
    ) -> Any:
        upload = Upload(request, parts, line, tags)
        with exchange(self._connection, method, upload, response_type, timeout) as responses:
            answers = list(responses)
        if not answers:
            raise ProtocolError(_NO_RESULT)
        return answers[-1]


def _optimize_request(parcel: Parcel, options: OptimizeOptions, name: str) -> OptimizeRequest:
    rendering = Rendering(title=os.fsencode(name), notes=parcel.notes)
    header = OptimizeRequest.Header(model=parcel.header(), options=options, rendering=rendering)
    header.options.inputs[:] = parcel.inputs or list(options.inputs)
    header.options.outputs[:] = parcel.outputs or list(options.outputs)
    header.options.output_format = parcel.output_format
    return OptimizeRequest(header=header)


def _check_was_verified(request: OptimizeRequest, result: OptimizeResponse.Result) -> None:
    """An older server ignores the option."""
    if request.header.options.verify and not result.report.HasField("verification"):
        raise ProtocolError("the server is too old to verify")


def _download(
    result: OptimizeResponse.Result, responses: Iterator[OptimizeResponse], line: ProgressLine
) -> Iterator[bytes]:
    total = sum(part.size for part in result.model.parts)
    done = 0
    for response in responses:
        chunk = response.chunk
        done += len(chunk)
        line.show_bytes("Downloading", done, total)
        yield chunk


def _stem(source: Export) -> str:
    """A SavedModel is named after its folder, however the path spells that."""
    if not source.is_users_path:
        return ""
    _, path = locate(Path(source.model))
    return (path.resolve() if path.is_dir() else path).stem
