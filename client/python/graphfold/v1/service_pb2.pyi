from graphfold.v1 import model_pb2 as _model_pb2
from graphfold.v1 import report_pb2 as _report_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ListPassesRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class ListPassesResponse(_message.Message):
    __slots__ = ["passes", "pipelines"]
    PASSES_FIELD_NUMBER: _ClassVar[int]
    PIPELINES_FIELD_NUMBER: _ClassVar[int]
    passes: _containers.RepeatedCompositeFieldContainer[PassInfo]
    pipelines: _containers.RepeatedCompositeFieldContainer[PipelineInfo]
    def __init__(self, passes: _Optional[_Iterable[_Union[PassInfo, _Mapping]]] = ..., pipelines: _Optional[_Iterable[_Union[PipelineInfo, _Mapping]]] = ...) -> None: ...

class OptimizeRequest(_message.Message):
    __slots__ = ["chunk", "header"]
    class Header(_message.Message):
        __slots__ = ["model", "options"]
        MODEL_FIELD_NUMBER: _ClassVar[int]
        OPTIONS_FIELD_NUMBER: _ClassVar[int]
        model: _model_pb2.ModelHeader
        options: _model_pb2.OptimizeOptions
        def __init__(self, model: _Optional[_Union[_model_pb2.ModelHeader, _Mapping]] = ..., options: _Optional[_Union[_model_pb2.OptimizeOptions, _Mapping]] = ...) -> None: ...
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    header: OptimizeRequest.Header
    def __init__(self, header: _Optional[_Union[OptimizeRequest.Header, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class OptimizeResponse(_message.Message):
    __slots__ = ["chunk", "progress", "result"]
    class Result(_message.Message):
        __slots__ = ["model", "report"]
        MODEL_FIELD_NUMBER: _ClassVar[int]
        REPORT_FIELD_NUMBER: _ClassVar[int]
        model: _model_pb2.ModelHeader
        report: _report_pb2.Report
        def __init__(self, model: _Optional[_Union[_model_pb2.ModelHeader, _Mapping]] = ..., report: _Optional[_Union[_report_pb2.Report, _Mapping]] = ...) -> None: ...
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    progress: Progress
    result: OptimizeResponse.Result
    def __init__(self, progress: _Optional[_Union[Progress, _Mapping]] = ..., result: _Optional[_Union[OptimizeResponse.Result, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class OptimizeUnaryRequest(_message.Message):
    __slots__ = ["model", "options"]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    model: _model_pb2.Model
    options: _model_pb2.OptimizeOptions
    def __init__(self, model: _Optional[_Union[_model_pb2.Model, _Mapping]] = ..., options: _Optional[_Union[_model_pb2.OptimizeOptions, _Mapping]] = ...) -> None: ...

class OptimizeUnaryResponse(_message.Message):
    __slots__ = ["model", "report"]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    model: _model_pb2.Model
    report: _report_pb2.Report
    def __init__(self, model: _Optional[_Union[_model_pb2.Model, _Mapping]] = ..., report: _Optional[_Union[_report_pb2.Report, _Mapping]] = ...) -> None: ...

class PassInfo(_message.Message):
    __slots__ = ["changes_values", "name", "parameters", "summary"]
    class Parameter(_message.Message):
        __slots__ = ["default_value", "name", "repeated", "required", "type"]
        DEFAULT_VALUE_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        REPEATED_FIELD_NUMBER: _ClassVar[int]
        REQUIRED_FIELD_NUMBER: _ClassVar[int]
        TYPE_FIELD_NUMBER: _ClassVar[int]
        default_value: str
        name: str
        repeated: bool
        required: bool
        type: str
        def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., default_value: _Optional[str] = ..., required: bool = ..., repeated: bool = ...) -> None: ...
    CHANGES_VALUES_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    changes_values: bool
    name: str
    parameters: _containers.RepeatedCompositeFieldContainer[PassInfo.Parameter]
    summary: str
    def __init__(self, name: _Optional[str] = ..., summary: _Optional[str] = ..., parameters: _Optional[_Iterable[_Union[PassInfo.Parameter, _Mapping]]] = ..., changes_values: bool = ...) -> None: ...

class PipelineInfo(_message.Message):
    __slots__ = ["name", "passes", "summary"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PASSES_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    name: str
    passes: str
    summary: str
    def __init__(self, name: _Optional[str] = ..., summary: _Optional[str] = ..., passes: _Optional[str] = ...) -> None: ...

class Progress(_message.Message):
    __slots__ = ["pass_name", "passes_done", "passes_total"]
    PASSES_DONE_FIELD_NUMBER: _ClassVar[int]
    PASSES_TOTAL_FIELD_NUMBER: _ClassVar[int]
    PASS_NAME_FIELD_NUMBER: _ClassVar[int]
    pass_name: str
    passes_done: int
    passes_total: int
    def __init__(self, pass_name: _Optional[str] = ..., passes_done: _Optional[int] = ..., passes_total: _Optional[int] = ...) -> None: ...
