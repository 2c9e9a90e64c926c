"""Has the passes make the training and the inference form of a model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.variable_pb2 import VariableDef

from graphfold.calls import optimize
from graphfold.errors import ModelError
from graphfold.keras.inputs import Inputs
from graphfold.keras.options import STEP, Options
from graphfold.keras.portability import mend_uncompiled
from graphfold.keras.tracing import Trace, make_constant, trace
from graphfold.v1.report_pb2 import Report

_OTHER_FLOATS = {tf.float16: "half", tf.bfloat16: "bfloat16", tf.float64: "double"}
# Before the names of the variables that an observer keeps.
_OBSERVED = "observed/"
_WRITES = {"AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"}


@dataclass(frozen=True)
class Form:
    """A rewritten trace.

    Attributes:
        ranges: By node, the first value of each variable that the passes added.
        prefix: Before the name of such a node, it gives the key of its variable.
    """

    trace: Trace
    graph_def: Any
    ranges: dict[str, float]
    report: Report
    prefix: str = ""

    def bound(self, specs: Sequence[Any], state: Mapping[str, Any]) -> Any:
        """A tf.function from the flat inputs to `trace.results`, on the model's own variables."""
        own = {name: state[self.prefix + name] for name in self.ranges}
        resources = {**self.trace.resources, **own, STEP: state[STEP]}
        graph_def = tf.compat.v1.GraphDef()
        graph_def.CopyFrom(self.graph_def)
        # The import keeps the nodes that it maps to other tensors, so they must do nothing.
        replaced = {*resources, *(name.removesuffix(":0") for name in self.trace.inputs)}
        for node in graph_def.node:
            if node.name in replaced:
                make_constant(node, 0)

        def run(*inputs: Any) -> Any:
            tensors = {f"{name}:0": _handle_of(each) for name, each in resources.items()}
            tensors.update(zip(self.trace.inputs, inputs, strict=True))
            return tf.graph_util.import_graph_def(graph_def, tensors, self.trace.results, name="")

        return tf.function(run, input_signature=specs, autograph=False)


@dataclass(frozen=True)
class Forms:
    """
    Attributes:
        unrounded: The inference form before the training passes, for use while there are no ranges.
        observer: If the training form cannot learn the ranges of the inference form, the inference
            form with updates of its ranges. It then runs in each step as well.
    """

    training: Form
    inference: Form
    unrounded: Form
    observer: Form | None

    @property
    def ranges(self) -> dict[str, float]:
        learners = filter(None, (self.training, self.observer))
        return {
            form.prefix + name: first for form in learners for name, first in form.ranges.items()
        }


def forms_of(model: Any, inputs: Inputs, options: Options) -> Forms:
    if not model.built:
        trace(model, inputs, training=False, skipped_layers=())
    for_training = trace(model, inputs, training=True, skipped_layers=options.skipped_layers)
    for_inference = trace(model, inputs, training=False, skipped_layers=options.skipped_layers)
    called = [*for_training.skipped_scopes.values(), *for_inference.skipped_scopes.values()]
    for layer in options.skipped_layers:
        if not any(layer is each for each in called):
            raise ModelError(
                f"cannot skip {layer.name!r}: the model does not call it, or only inside a "
                "tf.function. Skip the layer that calls that function"
            )
    training = _quantized(for_training, options, is_training=True, learns=True)
    inference = _quantized(for_inference, options, is_training=False, learns=False)
    unrounded = _rewritten(for_inference, options, [])
    if _agree(training, inference):
        return Forms(training, inference, unrounded, None)
    observer = _quantized(for_inference, options, is_training=False, learns=True)
    if unknown := [name for name in inference.ranges if name not in observer.ranges]:
        raise ModelError(f"training cannot learn the range {unknown[0]!r}; skip its layer")
    _drop_writes(observer)
    inference, observer = (replace(each, prefix=_OBSERVED) for each in (inference, observer))
    return Forms(training, inference, unrounded, observer)


def _drop_writes(observer: Form) -> None:
    """It learns only its ranges. The training form has updated the model's own variables."""
    for node in observer.graph_def.node:
        if node.op in _WRITES and node.input[0] in observer.trace.resources:
            make_constant(node, 0)


def _agree(training: Form, inference: Form) -> bool:
    """Whether a name means the same value in both.

    TensorFlow numbers the ops of a kind within a scope, so one that only training has may have
    taken the name of another.
    """

    def sites(form: Form) -> set[str]:
        return {name.rsplit("/", 2)[0] for name in form.ranges if name.endswith("/min")}

    def kinds(names: set[str]) -> set[str]:
        return {re.sub(r"_\d+$", "", name) for name in names}

    learned, needed = sites(training), sites(inference)
    return needed <= learned and kinds(learned - needed).isdisjoint(kinds(needed))


def _quantized(traced: Trace, options: Options, is_training: bool, learns: bool) -> Form:
    nodes = traced.graph_def.node
    # A layer that only hands its input on has no node.
    scopes = [
        scope
        for scope in traced.skipped_scopes
        if any(node.name.startswith(f"{scope}/") for node in nodes)
    ]
    passes = [
        *(() if is_training else _casts_to_float(traced.graph_def)),
        options.fold(is_training, scopes),
        options.fake_quant(learns, scopes),
    ]
    return _rewritten(traced, options, passes)


def _rewritten(traced: Trace, options: Options, passes: list[str]) -> Form:
    meta_graph, report = optimize(
        tf.compat.v1.MetaGraphDef(graph_def=traced.graph_def),
        server=options.server,
        outputs=traced.outputs,
        passes=" ".join(["inline_functions", *passes]),
        diffs=False,
        progress=False,
    )
    mend_uncompiled(meta_graph.graph_def, traced.compiled)
    return Form(traced, meta_graph.graph_def, _take_initializers(meta_graph), report)


def _casts_to_float(graph_def: Any) -> list[str]:
    types = {node.attr["DstT"].type for node in graph_def.node if node.op == "Cast"}
    return [
        f"cast_floats(from={name}, to=float)"
        for dtype, name in _OTHER_FLOATS.items()
        if dtype.as_datatype_enum in types
    ]


def _take_initializers(meta_graph: Any) -> dict[str, float]:
    """Gives the first value of each new variable, whose initializer each call would run."""
    nodes = {node.name: node for node in meta_graph.graph_def.node}
    first_values = {}
    for record in meta_graph.collection_def["variables"].bytes_list.value:
        variable = VariableDef.FromString(record)
        first = nodes[variable.initial_value_name.removesuffix(":0")].attr["value"].tensor
        first_values[variable.variable_name.removesuffix(":0")] = float(tf.make_ndarray(first))
        make_constant(nodes[variable.initializer_name], 0)
    return first_values


def _handle_of(resource: Any) -> Any:
    if not isinstance(resource, tf.Variable):
        return tf.convert_to_tensor(resource)
    # A tape does not see the reads of an imported graph, and the converter would not freeze them.
    tf.compat.v1.get_default_graph().watch_variable(resource)
    return tf.convert_to_tensor(resource.handle)
