"""The Keras model that `quantize` returns."""

import functools
import math
import warnings
from typing import Any

import tensorflow as tf

from graphfold.errors import ModelError
from graphfold.keras.forms import Form, Forms, forms_of
from graphfold.keras.inputs import Inputs
from graphfold.keras.options import STEP, Options, layers_of
from graphfold.keras.tflite import write_tflite
from graphfold.model_files import PathLike
from graphfold.v1.report_pb2 import FloatNode, Report

# `_class_in` supplies the real base, which a type checker cannot know.
_EitherModel: Any = object


def trainable_of(keras: Any, model: Any, input_signature: Any, options: Options) -> Any:
    if tf.distribute.has_strategy():
        raise ModelError("quantize does not work under a distribution strategy")
    if type(model).train_step is not keras.Model.train_step:
        warnings.warn(
            f"the quantized model trains with Keras's own train_step, not that of {model.name!r}",
            stacklevel=3,
        )
    return _class_in(keras)(model, _Runner(model, Inputs(model, input_signature), options))


@functools.cache
def _class_in(keras: Any) -> Any:
    return type("QuantizedModel", (_QuantizedModel, keras.Model), {})


def _adaptable_layers(model: Any) -> list[Any]:
    return [layer for layer in layers_of(model) if hasattr(layer, "adapt")]


class _Runner:
    """Runs the forms of a model. It is no Keras object, so Keras tracks nothing that it holds.

    Attributes:
        state: The step and the ranges, by key. The owner creates them.
        losses: Those of the latest call.
    """

    def __init__(self, model: Any, inputs: Inputs, options: Options):
        self.inputs = inputs
        self.options = options
        self.state: dict[str, Any] = {}
        self.losses: list[Any] = []
        self._model = model
        self.retrace()

    def retrace(self) -> None:
        forms = forms_of(self._model, self.inputs, self.options)
        if self.state and not forms.ranges.keys() <= self.state.keys():
            raise ModelError("the model has changed since it was quantized; quantize it again")
        self.forms: Forms = forms
        self._traced_facts = self._facts()
        self._functions: dict[int, Any] = {}

    def is_stale(self) -> bool:
        return self._traced_facts != self._facts()

    def _facts(self) -> tuple[list[bool], list[bytes]]:
        """What a trace holds for good.

        Freezing a layer changes what a batch norm computes, and which regularizers count. A layer
        such as Normalization computes with constants that it makes of its weights.
        """
        flags = [each.trainable for each in (*layers_of(self._model), *self._model.weights)]
        adapted = [each for layer in _adaptable_layers(self._model) for each in layer.weights]
        return flags, [each.numpy().tobytes() for each in adapted if hasattr(each, "numpy")]

    def function(self, form: Form) -> Any:
        if id(form) not in self._functions:
            self._functions[id(form)] = form.bound(self.inputs.specs, self.state)
        return self._functions[id(form)]

    def __call__(self, batch: Any, training: bool) -> Any:
        tensors = self.inputs.flat(batch)
        forms, step = self.forms, self.state[STEP]
        if not training:
            results = tf.cond(
                step > 0,
                lambda: self.function(forms.inference)(*tensors),
                lambda: self.function(forms.unrounded)(*tensors),
            )
            return self._unpacked(forms.inference, tf.nest.flatten(results))
        results = self.function(forms.training)(*tensors)
        if forms.observer is not None:
            self.function(forms.observer)(*tensors)
        step.assign_add(1)
        return self._unpacked(forms.training, results)

    def _unpacked(self, form: Form, results: list[Any]) -> Any:
        trace = form.trace
        by_name = dict(zip(trace.results, results, strict=True))
        outputs = [by_name[name] for name in trace.outputs]
        for output, annotations in zip(outputs, trace.annotations, strict=True):
            for attribute, name in annotations.items():
                setattr(output, attribute, by_name[name])
        self.losses = [by_name[name] for name in trace.losses]
        return tf.nest.map_structure(lambda i: None if i is None else outputs[i], trace.structure)


class _QuantizedModel(_EitherModel):
    """A model with its batch norms folded and its values rounded.

    Attributes:
        model: The float model, whose variables this one trains.
        step: The variable that counts the calls with `training=True`.
    """

    def __init__(self, model: Any, runner: _Runner):
        # Keras scales the loss if the policy is mixed_float16.
        super().__init__(name=f"quantized_{model.name}", dtype=model.dtype_policy, autocast=False)
        self.model = model
        self._runner = runner
        if getattr(model, "output_names", None):
            self.output_names = list(model.output_names)
        self.step = self._add_state(STEP, "step", "int64", 0)
        for index, (key, first) in enumerate(runner.forms.ranges.items()):
            self._add_state(key, f"range_{index}", "float32", first)
        self.built = True

    def _add_state(self, key: str, name: str, dtype: str, first: float) -> Any:
        weight = self.add_weight(
            name=name,
            shape=(),
            dtype=dtype,
            initializer=lambda shape, dtype: tf.constant(first, dtype),
            trainable=False,
        )
        self._runner.state[key] = weight if isinstance(weight, tf.Variable) else weight.value
        return weight

    @tf.autograph.experimental.do_not_convert
    def call(self, inputs: Any, training: bool | None = None) -> Any:
        return self._runner(inputs, bool(training))

    @property
    def losses(self) -> list[Any]:
        """The traces compute all of the model's, so Keras must not collect them again."""
        return list(self._runner.losses)

    @property
    def report(self) -> Report:
        """That of the passes on the training form."""
        return self._runner.forms.training.report

    @property
    def left_in_float(self) -> list[FloatNode]:
        """Each op of the inference form that is not int8, with the reason."""
        return list(self._runner.forms.inference.report.left_in_float)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        if self._runner.is_stale():
            self._runner.retrace()
        super().compile(*args, **kwargs)

    def load_weights(self, *args: Any, **kwargs: Any) -> Any:
        # Keras passes over the state of an optimizer that has not yet made its variables.
        optimizer: Any = getattr(self, "optimizer", None)
        if hasattr(optimizer, "build") and not getattr(optimizer, "built", False):
            optimizer.build(self.trainable_variables)
        status = super().load_weights(*args, **kwargs)
        adapted = _adaptable_layers(self.model)
        for layer in adapted:
            layer.finalize_state()
        if adapted:
            self._runner.retrace()
            self.train_function = self.test_function = self.predict_function = None
        return status

    def get_config(self) -> dict[str, Any]:
        """Lets Keras write a .keras file, as ModelCheckpoint does, for `load_weights` to read."""
        return {"name": self.name}

    def export_tflite(self, path: PathLike, *, allow_float: bool = False) -> None:
        """Writes the inference form as a TFLite model with int8 inputs, outputs and ops.

        Args:
            path: It is written whole or not at all.
            allow_float: Whether ops may stay in float, as skipped layers do.

        Raises:
            ModelError: An op cannot be int8. The message names it.
        """
        runner = self._runner
        if runner.options.activation_bits != 8 or runner.options.weight_bits > 8:
            raise ModelError("an int8 model needs activation_bits=8, and weight_bits of 8 or fewer")
        if int(runner.state[STEP]) == 0:
            raise ModelError("the model has no ranges yet: call fit or load_weights first")
        for key, variable in runner.state.items():
            if not math.isfinite(variable.numpy()):
                raise ModelError(f"training has diverged: the range {key!r} is not finite")
        names = getattr(self, "output_names", None)
        write_tflite(
            runner.forms.inference, runner.inputs.specs, runner.state, names, path, allow_float
        )
