from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
DEVICE_MISMATCH: Reason
DOES_NOT_COMMUTE: Reason
INSIDE_FUNCTION: Reason
MALFORMED: Reason
MODE_CHOSEN_AT_RUN_TIME: Reason
MOVING_AVERAGES_NOT_FOUND: Reason
NOT_ATTEMPTED: Reason
NOT_FINITE: Reason
NOT_PER_CHANNEL: Reason
NO_LAYER: Reason
PARAMETERS_NOT_CONSTANT: Reason
PRECISION_LOSS: Reason
REASON_UNSPECIFIED: Reason
RESULT_UNUSED: Reason
SHAPE_UNKNOWN: Reason
STATISTICS_IN_USE: Reason
TOO_LARGE: Reason
TRAINING_MODE: Reason
VALUE_FED: Reason
VALUE_REQUESTED: Reason
VALUE_SHARED: Reason
WEIGHTS_NOT_CONSTANT: Reason
WEIGHTS_QUANTIZED: Reason
WRITTEN_IN_PLACE: Reason
ZERO_PADDING: Reason

class FloatNode(_message.Message):
    __slots__ = ["function", "node", "op", "reason"]
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    function: str
    node: str
    op: str
    reason: str
    def __init__(self, node: _Optional[str] = ..., op: _Optional[str] = ..., reason: _Optional[str] = ..., function: _Optional[str] = ...) -> None: ...

class GraphSize(_message.Message):
    __slots__ = ["nodes", "weight_bytes"]
    NODES_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_BYTES_FIELD_NUMBER: _ClassVar[int]
    nodes: int
    weight_bytes: int
    def __init__(self, nodes: _Optional[int] = ..., weight_bytes: _Optional[int] = ...) -> None: ...

class GraphSummary(_message.Message):
    __slots__ = ["model_bytes", "op_counts", "size", "work"]
    class OpCount(_message.Message):
        __slots__ = ["count", "op"]
        COUNT_FIELD_NUMBER: _ClassVar[int]
        OP_FIELD_NUMBER: _ClassVar[int]
        count: int
        op: str
        def __init__(self, op: _Optional[str] = ..., count: _Optional[int] = ...) -> None: ...
    MODEL_BYTES_FIELD_NUMBER: _ClassVar[int]
    OP_COUNTS_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    WORK_FIELD_NUMBER: _ClassVar[int]
    model_bytes: int
    op_counts: _containers.RepeatedCompositeFieldContainer[GraphSummary.OpCount]
    size: GraphSize
    work: WorkEstimate
    def __init__(self, size: _Optional[_Union[GraphSize, _Mapping]] = ..., model_bytes: _Optional[int] = ..., op_counts: _Optional[_Iterable[_Union[GraphSummary.OpCount, _Mapping]]] = ..., work: _Optional[_Union[WorkEstimate, _Mapping]] = ...) -> None: ...

class NodeChange(_message.Message):
    __slots__ = ["after", "attributes", "before"]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    after: NodeState
    attributes: _containers.RepeatedScalarFieldContainer[str]
    before: NodeState
    def __init__(self, before: _Optional[_Union[NodeState, _Mapping]] = ..., after: _Optional[_Union[NodeState, _Mapping]] = ..., attributes: _Optional[_Iterable[str]] = ...) -> None: ...

class NodeState(_message.Message):
    __slots__ = ["inputs", "name", "op"]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    inputs: _containers.RepeatedScalarFieldContainer[str]
    name: str
    op: str
    def __init__(self, name: _Optional[str] = ..., op: _Optional[str] = ..., inputs: _Optional[_Iterable[str]] = ...) -> None: ...

class PassReport(_message.Message):
    __slots__ = ["after", "before", "changes_values", "diff", "ignored_error", "name", "rewrites", "seconds"]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    CHANGES_VALUES_FIELD_NUMBER: _ClassVar[int]
    DIFF_FIELD_NUMBER: _ClassVar[int]
    IGNORED_ERROR_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REWRITES_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    after: GraphSize
    before: GraphSize
    changes_values: bool
    diff: _containers.RepeatedCompositeFieldContainer[Rewrite]
    ignored_error: str
    name: str
    rewrites: int
    seconds: float
    def __init__(self, name: _Optional[str] = ..., seconds: _Optional[float] = ..., rewrites: _Optional[int] = ..., before: _Optional[_Union[GraphSize, _Mapping]] = ..., after: _Optional[_Union[GraphSize, _Mapping]] = ..., changes_values: bool = ..., diff: _Optional[_Iterable[_Union[Rewrite, _Mapping]]] = ..., ignored_error: _Optional[str] = ...) -> None: ...

class Quantization(_message.Message):
    __slots__ = ["calibration_samples", "cpu", "is_guess", "layers", "requirement", "sqnr_db", "test_samples"]
    class Layer(_message.Message):
        __slots__ = ["is_int8", "node", "op", "reason", "sqnr_db"]
        IS_INT8_FIELD_NUMBER: _ClassVar[int]
        NODE_FIELD_NUMBER: _ClassVar[int]
        OP_FIELD_NUMBER: _ClassVar[int]
        REASON_FIELD_NUMBER: _ClassVar[int]
        SQNR_DB_FIELD_NUMBER: _ClassVar[int]
        is_int8: bool
        node: str
        op: str
        reason: str
        sqnr_db: float
        def __init__(self, node: _Optional[str] = ..., op: _Optional[str] = ..., is_int8: bool = ..., sqnr_db: _Optional[float] = ..., reason: _Optional[str] = ...) -> None: ...
    CALIBRATION_SAMPLES_FIELD_NUMBER: _ClassVar[int]
    CPU_FIELD_NUMBER: _ClassVar[int]
    IS_GUESS_FIELD_NUMBER: _ClassVar[int]
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    REQUIREMENT_FIELD_NUMBER: _ClassVar[int]
    SQNR_DB_FIELD_NUMBER: _ClassVar[int]
    TEST_SAMPLES_FIELD_NUMBER: _ClassVar[int]
    calibration_samples: int
    cpu: str
    is_guess: bool
    layers: _containers.RepeatedCompositeFieldContainer[Quantization.Layer]
    requirement: str
    sqnr_db: float
    test_samples: int
    def __init__(self, cpu: _Optional[str] = ..., requirement: _Optional[str] = ..., sqnr_db: _Optional[float] = ..., calibration_samples: _Optional[int] = ..., test_samples: _Optional[int] = ..., is_guess: bool = ..., layers: _Optional[_Iterable[_Union[Quantization.Layer, _Mapping]]] = ...) -> None: ...

class Remark(_message.Message):
    __slots__ = ["advice", "blocker", "blocker_op", "function", "is_batch_norm", "message", "node", "op", "pass_name", "reason"]
    ADVICE_FIELD_NUMBER: _ClassVar[int]
    BLOCKER_FIELD_NUMBER: _ClassVar[int]
    BLOCKER_OP_FIELD_NUMBER: _ClassVar[int]
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    IS_BATCH_NORM_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    PASS_NAME_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    advice: str
    blocker: str
    blocker_op: str
    function: str
    is_batch_norm: bool
    message: str
    node: str
    op: str
    pass_name: str
    reason: Reason
    def __init__(self, reason: _Optional[_Union[Reason, str]] = ..., node: _Optional[str] = ..., op: _Optional[str] = ..., blocker: _Optional[str] = ..., blocker_op: _Optional[str] = ..., message: _Optional[str] = ..., advice: _Optional[str] = ..., pass_name: _Optional[str] = ..., is_batch_norm: bool = ..., function: _Optional[str] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ["after", "batch_norms_folded", "batch_norms_left", "before", "graphfold_version", "inputs", "left_in_float", "notes", "outputs", "passes", "quantization", "remarks", "request_id", "seconds", "simd_target", "verification"]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    BATCH_NORMS_FOLDED_FIELD_NUMBER: _ClassVar[int]
    BATCH_NORMS_LEFT_FIELD_NUMBER: _ClassVar[int]
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    GRAPHFOLD_VERSION_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    LEFT_IN_FLOAT_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    PASSES_FIELD_NUMBER: _ClassVar[int]
    QUANTIZATION_FIELD_NUMBER: _ClassVar[int]
    REMARKS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    SIMD_TARGET_FIELD_NUMBER: _ClassVar[int]
    VERIFICATION_FIELD_NUMBER: _ClassVar[int]
    after: GraphSummary
    batch_norms_folded: int
    batch_norms_left: int
    before: GraphSummary
    graphfold_version: str
    inputs: _containers.RepeatedScalarFieldContainer[str]
    left_in_float: _containers.RepeatedCompositeFieldContainer[FloatNode]
    notes: _containers.RepeatedScalarFieldContainer[str]
    outputs: _containers.RepeatedScalarFieldContainer[str]
    passes: _containers.RepeatedCompositeFieldContainer[PassReport]
    quantization: Quantization
    remarks: _containers.RepeatedCompositeFieldContainer[Remark]
    request_id: str
    seconds: float
    simd_target: str
    verification: Verification
    def __init__(self, graphfold_version: _Optional[str] = ..., simd_target: _Optional[str] = ..., inputs: _Optional[_Iterable[str]] = ..., outputs: _Optional[_Iterable[str]] = ..., before: _Optional[_Union[GraphSummary, _Mapping]] = ..., after: _Optional[_Union[GraphSummary, _Mapping]] = ..., passes: _Optional[_Iterable[_Union[PassReport, _Mapping]]] = ..., batch_norms_folded: _Optional[int] = ..., batch_norms_left: _Optional[int] = ..., remarks: _Optional[_Iterable[_Union[Remark, _Mapping]]] = ..., notes: _Optional[_Iterable[str]] = ..., seconds: _Optional[float] = ..., request_id: _Optional[str] = ..., verification: _Optional[_Union[Verification, _Mapping]] = ..., quantization: _Optional[_Union[Quantization, _Mapping]] = ..., left_in_float: _Optional[_Iterable[_Union[FloatNode, _Mapping]]] = ...) -> None: ...

class Rewrite(_message.Message):
    __slots__ = ["added", "changed", "function", "node", "removed", "rule"]
    ADDED_FIELD_NUMBER: _ClassVar[int]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    added: _containers.RepeatedCompositeFieldContainer[NodeState]
    changed: _containers.RepeatedCompositeFieldContainer[NodeChange]
    function: str
    node: str
    removed: _containers.RepeatedCompositeFieldContainer[NodeState]
    rule: str
    def __init__(self, rule: _Optional[str] = ..., node: _Optional[str] = ..., added: _Optional[_Iterable[_Union[NodeState, _Mapping]]] = ..., removed: _Optional[_Iterable[_Union[NodeState, _Mapping]]] = ..., changed: _Optional[_Iterable[_Union[NodeChange, _Mapping]]] = ..., function: _Optional[str] = ...) -> None: ...

class Verification(_message.Message):
    __slots__ = ["agrees", "criterion", "outputs", "samples", "seeded"]
    class Output(_message.Message):
        __slots__ = ["agrees", "largest_error", "largest_value", "name", "sqnr_db"]
        AGREES_FIELD_NUMBER: _ClassVar[int]
        LARGEST_ERROR_FIELD_NUMBER: _ClassVar[int]
        LARGEST_VALUE_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        SQNR_DB_FIELD_NUMBER: _ClassVar[int]
        agrees: bool
        largest_error: float
        largest_value: float
        name: str
        sqnr_db: float
        def __init__(self, name: _Optional[str] = ..., largest_error: _Optional[float] = ..., largest_value: _Optional[float] = ..., sqnr_db: _Optional[float] = ..., agrees: bool = ...) -> None: ...
    AGREES_FIELD_NUMBER: _ClassVar[int]
    CRITERION_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    SEEDED_FIELD_NUMBER: _ClassVar[int]
    agrees: bool
    criterion: str
    outputs: _containers.RepeatedCompositeFieldContainer[Verification.Output]
    samples: int
    seeded: bool
    def __init__(self, agrees: bool = ..., samples: _Optional[int] = ..., seeded: bool = ..., outputs: _Optional[_Iterable[_Union[Verification.Output, _Mapping]]] = ..., criterion: _Optional[str] = ...) -> None: ...

class WorkEstimate(_message.Message):
    __slots__ = ["activation_bytes", "multiply_adds", "nodes_left_out"]
    ACTIVATION_BYTES_FIELD_NUMBER: _ClassVar[int]
    MULTIPLY_ADDS_FIELD_NUMBER: _ClassVar[int]
    NODES_LEFT_OUT_FIELD_NUMBER: _ClassVar[int]
    activation_bytes: int
    multiply_adds: int
    nodes_left_out: int
    def __init__(self, multiply_adds: _Optional[int] = ..., activation_bytes: _Optional[int] = ..., nodes_left_out: _Optional[int] = ...) -> None: ...

class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
