"""Quantization-aware training with `model.fit`, for Keras 3 and tf_keras.

trainable = graphfold.keras.quantize(model, freeze_delay=400)
"""

from collections.abc import Iterable
from typing import Any

from graphfold.errors import ModelError
from graphfold.keras.options import Options, skipped_layers
from graphfold.keras_models import keras_of

__all__ = ["quantize"]


def quantize(
    model: Any,
    *,
    freeze_delay: int | None = None,
    quant_delay: int = 0,
    weight_bits: int = 8,
    activation_bits: int = 8,
    skip: str | Iterable[Any] = (),
    input_signature: Any = None,
    server: str | None = None,
) -> Any:
    """Gives a Keras model that trains the weights of `model` as an int8 runtime will use them.

    Compile and fit the result, and then call its `export_tflite`. What stays in float is printed,
    and is in its `left_in_float`.

    Args:
        model: A Keras 3 or tf_keras model. The result shares its variables.
        freeze_delay: The step from which folded batch norms use their moving averages.
        quant_delay: The step from which training rounds. Ranges are learned from the start.
        weight_bits: From 2 to 16.
        activation_bits: From 2 to 16.
        skip: Layers to leave in float, or their names.
        input_signature: A tf.TensorSpec for each input, nested as the model takes them. A
            subclassed model that was never called needs it.
        server: The HOST:PORT of a server to use in place of a private engine.
    """
    keras = keras_of(model)
    if keras is None:
        raise TypeError(f"quantize takes a Keras model, not {type(model).__name__}")
    if keras.backend.backend() != "tensorflow":
        raise ModelError("quantize needs Keras's TensorFlow backend: set KERAS_BACKEND=tensorflow")
    layers = skipped_layers(model, skip)
    options = Options(freeze_delay, quant_delay, weight_bits, activation_bits, layers, server)

    # Only now, so that importing graphfold does not import TensorFlow.
    from graphfold.keras.trainable import trainable_of

    trainable = trainable_of(keras, model, input_signature, options)
    if trainable.left_in_float:
        print("Left in float:")
    for each in trainable.left_in_float:
        print(f"  {each.node} ({each.op}): {each.reason}")
    return trainable
