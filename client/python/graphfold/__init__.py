"""The Python client of graphfold, a service that optimizes TensorFlow graphs.

optimized, report = graphfold.Client("127.0.0.1:8710").optimize(graph_def, outputs=["y"])
"""

from graphfold.checks import OutputCheck, SkippedCheck, Verification
from graphfold.client import Client, Progress
from graphfold.connection import Tls
from graphfold.errors import (
    AuthenticationError,
    BusyError,
    DeadlineError,
    GraphfoldError,
    InvalidRequestError,
    LimitError,
    ModelError,
    ProtocolError,
    RpcError,
    UnavailableError,
)
from graphfold.retry import Retry
from graphfold.v1.report_pb2 import Reason, Report
from graphfold.verification import verify

__all__ = [
    "AuthenticationError",
    "BusyError",
    "Client",
    "DeadlineError",
    "GraphfoldError",
    "InvalidRequestError",
    "LimitError",
    "ModelError",
    "OutputCheck",
    "Progress",
    "ProtocolError",
    "Reason",
    "Report",
    "Retry",
    "RpcError",
    "SkippedCheck",
    "Tls",
    "UnavailableError",
    "Verification",
    "verify",
]
