"""What the package raises, besides OSError for files and TypeError for misuse."""

import grpc

from graphfold.checks import Verification

_PUSHBACK_TRAILER = "grpc-retry-pushback-ms"
_REQUEST_ID_TRAILER = "x-request-id"


class GraphfoldError(Exception):
    """The base of the others."""


class ModelError(GraphfoldError):
    """A model cannot be read, run or written in this process."""


class EngineError(GraphfoldError):
    """The private engine is missing, does not start, or ended during the call."""


class VerificationError(GraphfoldError):
    """A result does not give the values of its original, and so was not written."""

    def __init__(self, verification: Verification):
        super().__init__(verification)
        self.verification = verification

    def __str__(self) -> str:
        return f"the result differs from the model, so nothing was written:\n{self.verification}"


class ProtocolError(GraphfoldError):
    """The server's answer breaks the API's rules. Nothing was written."""


class RpcError(GraphfoldError):
    """A call failed. `reason` is the server's message, or gRPC's if no server answered.

    `retry_after` is the wait in seconds that the server asked for, if it did. `request_id` finds
    the call in the server's log.
    """

    def __init__(
        self,
        code: grpc.StatusCode,
        reason: str,
        retry_after: float | None = None,
        request_id: str = "",
    ):
        super().__init__(code, reason, retry_after, request_id)
        self.code = code
        self.reason = reason
        self.retry_after = retry_after
        self.request_id = request_id

    def __str__(self) -> str:
        return self.reason


class InvalidRequestError(RpcError):
    """The model, the pipeline or a name in the request is at fault."""


class GraphVerificationError(RpcError):
    """With `verify_graph=True`, the result differs from its original, and so was not written."""


class LimitError(RpcError):
    """The request is past one of the server's limits, and would be so again."""


class BusyError(RpcError):
    """The server had no room for the request, for as long as the client waited."""


class UnavailableError(RpcError):
    """No server could be reached, or the TLS handshake failed."""


class DeadlineError(RpcError):
    """The timeout passed."""


class AuthenticationError(RpcError):
    """The token is missing or wrong."""


_BY_CODE: dict[grpc.StatusCode, type[RpcError]] = {
    grpc.StatusCode.INVALID_ARGUMENT: InvalidRequestError,
    grpc.StatusCode.FAILED_PRECONDITION: InvalidRequestError,
    grpc.StatusCode.NOT_FOUND: InvalidRequestError,
    grpc.StatusCode.DATA_LOSS: GraphVerificationError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: LimitError,
    grpc.StatusCode.UNAVAILABLE: UnavailableError,
    # The client waits for no call that it cancels, so this is a server that is stopping.
    grpc.StatusCode.CANCELLED: UnavailableError,
    grpc.StatusCode.DEADLINE_EXCEEDED: DeadlineError,
    grpc.StatusCode.UNAUTHENTICATED: AuthenticationError,
    grpc.StatusCode.PERMISSION_DENIED: AuthenticationError,
}


def error_of(failure: grpc.RpcError) -> RpcError:
    trailers = dict(failure.trailing_metadata() or ())
    pushback = trailers.get(_PUSHBACK_TRAILER, "")
    retry_after = int(pushback) / 1000 if pushback.isdecimal() else None
    kind = _BY_CODE.get(failure.code(), RpcError)
    if kind is LimitError and retry_after is not None:
        kind = BusyError
    reason = failure.details() or failure.code().name
    return kind(failure.code(), reason, retry_after, trailers.get(_REQUEST_ID_TRAILER, ""))
