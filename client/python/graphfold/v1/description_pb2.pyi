from graphfold.v1 import model_pb2 as _model_pb2
from graphfold.v1 import report_pb2 as _report_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Comparison(_message.Message):
    __slots__ = ["added", "changed", "other_changes", "removed", "same", "unchanged"]
    class AttributeChange(_message.Message):
        __slots__ = ["after", "before", "name", "weights"]
        AFTER_FIELD_NUMBER: _ClassVar[int]
        BEFORE_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        WEIGHTS_FIELD_NUMBER: _ClassVar[int]
        after: str
        before: str
        name: str
        weights: Comparison.WeightChange
        def __init__(self, name: _Optional[str] = ..., before: _Optional[str] = ..., after: _Optional[str] = ..., weights: _Optional[_Union[Comparison.WeightChange, _Mapping]] = ...) -> None: ...
    class NodeChange(_message.Message):
        __slots__ = ["after", "attributes", "before"]
        AFTER_FIELD_NUMBER: _ClassVar[int]
        ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
        BEFORE_FIELD_NUMBER: _ClassVar[int]
        after: _report_pb2.NodeState
        attributes: _containers.RepeatedCompositeFieldContainer[Comparison.AttributeChange]
        before: _report_pb2.NodeState
        def __init__(self, before: _Optional[_Union[_report_pb2.NodeState, _Mapping]] = ..., after: _Optional[_Union[_report_pb2.NodeState, _Mapping]] = ..., attributes: _Optional[_Iterable[_Union[Comparison.AttributeChange, _Mapping]]] = ...) -> None: ...
    class WeightChange(_message.Message):
        __slots__ = ["elements", "elements_changed", "largest_change", "largest_value"]
        ELEMENTS_CHANGED_FIELD_NUMBER: _ClassVar[int]
        ELEMENTS_FIELD_NUMBER: _ClassVar[int]
        LARGEST_CHANGE_FIELD_NUMBER: _ClassVar[int]
        LARGEST_VALUE_FIELD_NUMBER: _ClassVar[int]
        elements: int
        elements_changed: int
        largest_change: float
        largest_value: float
        def __init__(self, elements: _Optional[int] = ..., elements_changed: _Optional[int] = ..., largest_change: _Optional[float] = ..., largest_value: _Optional[float] = ...) -> None: ...
    ADDED_FIELD_NUMBER: _ClassVar[int]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    OTHER_CHANGES_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    SAME_FIELD_NUMBER: _ClassVar[int]
    UNCHANGED_FIELD_NUMBER: _ClassVar[int]
    added: _containers.RepeatedCompositeFieldContainer[_report_pb2.NodeState]
    changed: _containers.RepeatedCompositeFieldContainer[Comparison.NodeChange]
    other_changes: _containers.RepeatedScalarFieldContainer[str]
    removed: _containers.RepeatedCompositeFieldContainer[_report_pb2.NodeState]
    same: bool
    unchanged: int
    def __init__(self, same: bool = ..., removed: _Optional[_Iterable[_Union[_report_pb2.NodeState, _Mapping]]] = ..., added: _Optional[_Iterable[_Union[_report_pb2.NodeState, _Mapping]]] = ..., changed: _Optional[_Iterable[_Union[Comparison.NodeChange, _Mapping]]] = ..., unchanged: _Optional[int] = ..., other_changes: _Optional[_Iterable[str]] = ...) -> None: ...

class DiffOptions(_message.Message):
    __slots__ = ["after_path", "before_path"]
    AFTER_PATH_FIELD_NUMBER: _ClassVar[int]
    BEFORE_PATH_FIELD_NUMBER: _ClassVar[int]
    after_path: bytes
    before_path: bytes
    def __init__(self, before_path: _Optional[bytes] = ..., after_path: _Optional[bytes] = ...) -> None: ...

class InspectOptions(_message.Message):
    __slots__ = ["checkpoint_prefix", "omit_command", "outputs", "path", "stem"]
    CHECKPOINT_PREFIX_FIELD_NUMBER: _ClassVar[int]
    OMIT_COMMAND_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    STEM_FIELD_NUMBER: _ClassVar[int]
    checkpoint_prefix: bytes
    omit_command: bool
    outputs: _containers.RepeatedScalarFieldContainer[str]
    path: bytes
    stem: bytes
    def __init__(self, outputs: _Optional[_Iterable[str]] = ..., path: _Optional[bytes] = ..., checkpoint_prefix: _Optional[bytes] = ..., stem: _Optional[bytes] = ..., omit_command: bool = ...) -> None: ...

class Inspection(_message.Message):
    __slots__ = ["batch_norms", "forecast", "format", "functions", "inputs", "learning_phase_switches", "next_command", "outputs", "signatures", "summary", "unused_nodes", "unused_weight_bytes", "variable_bytes"]
    class BatchNorms(_message.Message):
        __slots__ = ["count", "in_function", "spelling", "training"]
        COUNT_FIELD_NUMBER: _ClassVar[int]
        IN_FUNCTION_FIELD_NUMBER: _ClassVar[int]
        SPELLING_FIELD_NUMBER: _ClassVar[int]
        TRAINING_FIELD_NUMBER: _ClassVar[int]
        count: int
        in_function: bool
        spelling: str
        training: bool
        def __init__(self, spelling: _Optional[str] = ..., training: bool = ..., in_function: bool = ..., count: _Optional[int] = ...) -> None: ...
    class Forecast(_message.Message):
        __slots__ = ["batch_norms_folded", "batch_norms_left", "error", "size"]
        BATCH_NORMS_FOLDED_FIELD_NUMBER: _ClassVar[int]
        BATCH_NORMS_LEFT_FIELD_NUMBER: _ClassVar[int]
        ERROR_FIELD_NUMBER: _ClassVar[int]
        SIZE_FIELD_NUMBER: _ClassVar[int]
        batch_norms_folded: int
        batch_norms_left: int
        error: str
        size: _report_pb2.GraphSize
        def __init__(self, batch_norms_folded: _Optional[int] = ..., batch_norms_left: _Optional[int] = ..., size: _Optional[_Union[_report_pb2.GraphSize, _Mapping]] = ..., error: _Optional[str] = ...) -> None: ...
    class Signature(_message.Message):
        __slots__ = ["inputs", "key", "outputs"]
        INPUTS_FIELD_NUMBER: _ClassVar[int]
        KEY_FIELD_NUMBER: _ClassVar[int]
        OUTPUTS_FIELD_NUMBER: _ClassVar[int]
        inputs: _containers.RepeatedCompositeFieldContainer[Inspection.Tensor]
        key: str
        outputs: _containers.RepeatedCompositeFieldContainer[Inspection.Tensor]
        def __init__(self, key: _Optional[str] = ..., inputs: _Optional[_Iterable[_Union[Inspection.Tensor, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[Inspection.Tensor, _Mapping]]] = ...) -> None: ...
    class Switch(_message.Message):
        __slots__ = ["branches", "placeholder"]
        BRANCHES_FIELD_NUMBER: _ClassVar[int]
        PLACEHOLDER_FIELD_NUMBER: _ClassVar[int]
        branches: int
        placeholder: Inspection.Tensor
        def __init__(self, placeholder: _Optional[_Union[Inspection.Tensor, _Mapping]] = ..., branches: _Optional[int] = ...) -> None: ...
    class Tensor(_message.Message):
        __slots__ = ["key", "name", "shape", "type"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        TYPE_FIELD_NUMBER: _ClassVar[int]
        key: str
        name: str
        shape: str
        type: str
        def __init__(self, key: _Optional[str] = ..., name: _Optional[str] = ..., type: _Optional[str] = ..., shape: _Optional[str] = ...) -> None: ...
    BATCH_NORMS_FIELD_NUMBER: _ClassVar[int]
    FORECAST_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    FUNCTIONS_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    LEARNING_PHASE_SWITCHES_FIELD_NUMBER: _ClassVar[int]
    NEXT_COMMAND_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    SIGNATURES_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    UNUSED_NODES_FIELD_NUMBER: _ClassVar[int]
    UNUSED_WEIGHT_BYTES_FIELD_NUMBER: _ClassVar[int]
    VARIABLE_BYTES_FIELD_NUMBER: _ClassVar[int]
    batch_norms: _containers.RepeatedCompositeFieldContainer[Inspection.BatchNorms]
    forecast: Inspection.Forecast
    format: _model_pb2.ModelFormat
    functions: int
    inputs: _containers.RepeatedCompositeFieldContainer[Inspection.Tensor]
    learning_phase_switches: _containers.RepeatedCompositeFieldContainer[Inspection.Switch]
    next_command: _containers.RepeatedScalarFieldContainer[str]
    outputs: _containers.RepeatedCompositeFieldContainer[Inspection.Tensor]
    signatures: _containers.RepeatedCompositeFieldContainer[Inspection.Signature]
    summary: _report_pb2.GraphSummary
    unused_nodes: _containers.RepeatedScalarFieldContainer[str]
    unused_weight_bytes: int
    variable_bytes: int
    def __init__(self, format: _Optional[_Union[_model_pb2.ModelFormat, str]] = ..., summary: _Optional[_Union[_report_pb2.GraphSummary, _Mapping]] = ..., functions: _Optional[int] = ..., variable_bytes: _Optional[int] = ..., signatures: _Optional[_Iterable[_Union[Inspection.Signature, _Mapping]]] = ..., inputs: _Optional[_Iterable[_Union[Inspection.Tensor, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[Inspection.Tensor, _Mapping]]] = ..., batch_norms: _Optional[_Iterable[_Union[Inspection.BatchNorms, _Mapping]]] = ..., learning_phase_switches: _Optional[_Iterable[_Union[Inspection.Switch, _Mapping]]] = ..., unused_nodes: _Optional[_Iterable[str]] = ..., unused_weight_bytes: _Optional[int] = ..., next_command: _Optional[_Iterable[str]] = ..., forecast: _Optional[_Union[Inspection.Forecast, _Mapping]] = ...) -> None: ...

class VerifyOptions(_message.Message):
    __slots__ = ["after_path", "before_path", "made_with", "min_sqnr"]
    AFTER_PATH_FIELD_NUMBER: _ClassVar[int]
    BEFORE_PATH_FIELD_NUMBER: _ClassVar[int]
    MADE_WITH_FIELD_NUMBER: _ClassVar[int]
    MIN_SQNR_FIELD_NUMBER: _ClassVar[int]
    after_path: bytes
    before_path: bytes
    made_with: _model_pb2.OptimizeOptions
    min_sqnr: float
    def __init__(self, before_path: _Optional[bytes] = ..., after_path: _Optional[bytes] = ..., made_with: _Optional[_Union[_model_pb2.OptimizeOptions, _Mapping]] = ..., min_sqnr: _Optional[float] = ...) -> None: ...
