"""Turns a TensorFlow model into a smaller, faster one that computes the same thing.

result = graphfold.optimize(keras_model, "out/", verify=x_val)
"""

# Not in __all__, where it would shadow Keras itself.
from graphfold import keras as keras
from graphfold.calls import diff, inspect, optimize, verify_graph
from graphfold.checks import OutputCheck, SkippedCheck, Verification
from graphfold.client import Client, Progress
from graphfold.connection import Tls
from graphfold.errors import (
    AuthenticationError,
    BusyError,
    DeadlineError,
    EngineError,
    GraphfoldError,
    GraphVerificationError,
    InvalidRequestError,
    LimitError,
    ModelError,
    ProtocolError,
    RpcError,
    UnavailableError,
    VerificationError,
)
from graphfold.results import DiffResult, InspectResult, Result, VerifyGraphResult
from graphfold.retry import Retry
from graphfold.v1.report_pb2 import Reason, Report
from graphfold.verification import verify

__all__ = [
    "AuthenticationError",
    "BusyError",
    "Client",
    "DeadlineError",
    "DiffResult",
    "EngineError",
    "GraphVerificationError",
    "GraphfoldError",
    "InspectResult",
    "InvalidRequestError",
    "LimitError",
    "ModelError",
    "OutputCheck",
    "Progress",
    "ProtocolError",
    "Reason",
    "Report",
    "Result",
    "Retry",
    "RpcError",
    "SkippedCheck",
    "Tls",
    "UnavailableError",
    "Verification",
    "VerificationError",
    "VerifyGraphResult",
    "diff",
    "inspect",
    "optimize",
    "verify",
    "verify_graph",
]
