from graphfold.v1 import description_pb2 as _description_pb2
from graphfold.v1 import model_pb2 as _model_pb2
from graphfold.v1 import report_pb2 as _report_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DiffRequest(_message.Message):
    __slots__ = ["chunk", "header"]
    class Header(_message.Message):
        __slots__ = ["after", "before", "options"]
        AFTER_FIELD_NUMBER: _ClassVar[int]
        BEFORE_FIELD_NUMBER: _ClassVar[int]
        OPTIONS_FIELD_NUMBER: _ClassVar[int]
        after: _model_pb2.ModelHeader
        before: _model_pb2.ModelHeader
        options: _description_pb2.DiffOptions
        def __init__(self, before: _Optional[_Union[_model_pb2.ModelHeader, _Mapping]] = ..., after: _Optional[_Union[_model_pb2.ModelHeader, _Mapping]] = ..., options: _Optional[_Union[_description_pb2.DiffOptions, _Mapping]] = ...) -> None: ...
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    header: DiffRequest.Header
    def __init__(self, header: _Optional[_Union[DiffRequest.Header, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class DiffResponse(_message.Message):
    __slots__ = ["comparison", "text"]
    COMPARISON_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    comparison: _description_pb2.Comparison
    text: str
    def __init__(self, comparison: _Optional[_Union[_description_pb2.Comparison, _Mapping]] = ..., text: _Optional[str] = ...) -> None: ...

class InspectRequest(_message.Message):
    __slots__ = ["chunk", "header"]
    class Header(_message.Message):
        __slots__ = ["model", "options"]
        MODEL_FIELD_NUMBER: _ClassVar[int]
        OPTIONS_FIELD_NUMBER: _ClassVar[int]
        model: _model_pb2.ModelHeader
        options: _description_pb2.InspectOptions
        def __init__(self, model: _Optional[_Union[_model_pb2.ModelHeader, _Mapping]] = ..., options: _Optional[_Union[_description_pb2.InspectOptions, _Mapping]] = ...) -> None: ...
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    header: InspectRequest.Header
    def __init__(self, header: _Optional[_Union[InspectRequest.Header, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class InspectResponse(_message.Message):
    __slots__ = ["inspection", "text"]
    INSPECTION_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    inspection: _description_pb2.Inspection
    text: str
    def __init__(self, inspection: _Optional[_Union[_description_pb2.Inspection, _Mapping]] = ..., text: _Optional[str] = ...) -> None: ...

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
        __slots__ = ["model", "options", "rendering"]
        MODEL_FIELD_NUMBER: _ClassVar[int]
        OPTIONS_FIELD_NUMBER: _ClassVar[int]
        RENDERING_FIELD_NUMBER: _ClassVar[int]
        model: _model_pb2.ModelHeader
        options: _model_pb2.OptimizeOptions
        rendering: Rendering
        def __init__(self, model: _Optional[_Union[_model_pb2.ModelHeader, _Mapping]] = ..., options: _Optional[_Union[_model_pb2.OptimizeOptions, _Mapping]] = ..., rendering: _Optional[_Union[Rendering, _Mapping]] = ...) -> None: ...
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    header: OptimizeRequest.Header
    def __init__(self, header: _Optional[_Union[OptimizeRequest.Header, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class OptimizeResponse(_message.Message):
    __slots__ = ["chunk", "progress", "result"]
    class Result(_message.Message):
        __slots__ = ["html", "model", "report", "text"]
        HTML_FIELD_NUMBER: _ClassVar[int]
        MODEL_FIELD_NUMBER: _ClassVar[int]
        REPORT_FIELD_NUMBER: _ClassVar[int]
        TEXT_FIELD_NUMBER: _ClassVar[int]
        html: str
        model: _model_pb2.ModelHeader
        report: _report_pb2.Report
        text: str
        def __init__(self, model: _Optional[_Union[_model_pb2.ModelHeader, _Mapping]] = ..., report: _Optional[_Union[_report_pb2.Report, _Mapping]] = ..., text: _Optional[str] = ..., html: _Optional[str] = ...) -> None: ...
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

class Rendering(_message.Message):
    __slots__ = ["notes", "title"]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    notes: _containers.RepeatedScalarFieldContainer[str]
    title: bytes
    def __init__(self, title: _Optional[bytes] = ..., notes: _Optional[_Iterable[str]] = ...) -> None: ...

class VerifyRequest(_message.Message):
    __slots__ = ["chunk", "header"]
    class Header(_message.Message):
        __slots__ = ["after", "before", "options"]
        AFTER_FIELD_NUMBER: _ClassVar[int]
        BEFORE_FIELD_NUMBER: _ClassVar[int]
        OPTIONS_FIELD_NUMBER: _ClassVar[int]
        after: _model_pb2.ModelHeader
        before: _model_pb2.ModelHeader
        options: _description_pb2.VerifyOptions
        def __init__(self, before: _Optional[_Union[_model_pb2.ModelHeader, _Mapping]] = ..., after: _Optional[_Union[_model_pb2.ModelHeader, _Mapping]] = ..., options: _Optional[_Union[_description_pb2.VerifyOptions, _Mapping]] = ...) -> None: ...
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    header: VerifyRequest.Header
    def __init__(self, header: _Optional[_Union[VerifyRequest.Header, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class VerifyResponse(_message.Message):
    __slots__ = ["text", "verification"]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    VERIFICATION_FIELD_NUMBER: _ClassVar[int]
    text: str
    verification: _report_pb2.Verification
    def __init__(self, verification: _Optional[_Union[_report_pb2.Verification, _Mapping]] = ..., text: _Optional[str] = ...) -> None: ...
