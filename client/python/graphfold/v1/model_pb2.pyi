from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
GRAPH_DEF: ModelFormat
GRAPH_DEF_TEXT: ModelFormat
META_GRAPH_DEF: ModelFormat
MODEL_FORMAT_UNSPECIFIED: ModelFormat
SAVED_MODEL: ModelFormat
WEIGHTS_AS_CONSTANTS: WeightStorage
WEIGHTS_AS_VARIABLES: WeightStorage
WEIGHT_STORAGE_UNSPECIFIED: WeightStorage

class InputShape(_message.Message):
    __slots__ = ["sizes"]
    SIZES_FIELD_NUMBER: _ClassVar[int]
    sizes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, sizes: _Optional[_Iterable[int]] = ...) -> None: ...

class Model(_message.Message):
    __slots__ = ["format", "parts"]
    class Part(_message.Message):
        __slots__ = ["content", "name"]
        CONTENT_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        content: bytes
        name: str
        def __init__(self, name: _Optional[str] = ..., content: _Optional[bytes] = ...) -> None: ...
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    format: ModelFormat
    parts: _containers.RepeatedCompositeFieldContainer[Model.Part]
    def __init__(self, format: _Optional[_Union[ModelFormat, str]] = ..., parts: _Optional[_Iterable[_Union[Model.Part, _Mapping]]] = ...) -> None: ...

class ModelHeader(_message.Message):
    __slots__ = ["format", "parts"]
    class Part(_message.Message):
        __slots__ = ["name", "size"]
        NAME_FIELD_NUMBER: _ClassVar[int]
        SIZE_FIELD_NUMBER: _ClassVar[int]
        name: str
        size: int
        def __init__(self, name: _Optional[str] = ..., size: _Optional[int] = ...) -> None: ...
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    format: ModelFormat
    parts: _containers.RepeatedCompositeFieldContainer[ModelHeader.Part]
    def __init__(self, format: _Optional[_Union[ModelFormat, str]] = ..., parts: _Optional[_Iterable[_Union[ModelHeader.Part, _Mapping]]] = ...) -> None: ...

class OptimizeOptions(_message.Message):
    __slots__ = ["constants", "inputs", "omit_diffs", "output_format", "outputs", "passes", "shapes", "signature", "signatures", "verify", "weights"]
    class ConstantsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class ShapesEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: InputShape
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[InputShape, _Mapping]] = ...) -> None: ...
    CONSTANTS_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OMIT_DIFFS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FORMAT_FIELD_NUMBER: _ClassVar[int]
    PASSES_FIELD_NUMBER: _ClassVar[int]
    SHAPES_FIELD_NUMBER: _ClassVar[int]
    SIGNATURES_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    VERIFY_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    constants: _containers.ScalarMap[str, str]
    inputs: _containers.RepeatedScalarFieldContainer[str]
    omit_diffs: bool
    output_format: ModelFormat
    outputs: _containers.RepeatedScalarFieldContainer[str]
    passes: str
    shapes: _containers.MessageMap[str, InputShape]
    signature: str
    signatures: _containers.RepeatedScalarFieldContainer[str]
    verify: bool
    weights: WeightStorage
    def __init__(self, inputs: _Optional[_Iterable[str]] = ..., outputs: _Optional[_Iterable[str]] = ..., passes: _Optional[str] = ..., constants: _Optional[_Mapping[str, str]] = ..., signature: _Optional[str] = ..., output_format: _Optional[_Union[ModelFormat, str]] = ..., omit_diffs: bool = ..., shapes: _Optional[_Mapping[str, InputShape]] = ..., signatures: _Optional[_Iterable[str]] = ..., weights: _Optional[_Union[WeightStorage, str]] = ..., verify: bool = ...) -> None: ...

class ModelFormat(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class WeightStorage(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
