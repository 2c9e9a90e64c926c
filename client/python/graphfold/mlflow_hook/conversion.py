"""The child process: turns an MLflow model into a verified, optimized one in a local folder."""

import shutil
import traceback
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import json_format
from mlflow import pyfunc
from mlflow.models import Model

from graphfold import errors
from graphfold.checks import OutputCheck, SkippedCheck, Verification
from graphfold.comparison import Criterion, compare
from graphfold.mlflow_hook import keras_loader, model_calls
from graphfold.mlflow_hook.job import Job, Outcome
from graphfold.mlflow_hook.model_samples import calibration_data, first_samples
from graphfold.result_check import noise_floor
from graphfold.trial import random_value, shape_for
from graphfold.verification import verify

REPORT_FILE = "graphfold_report.json"
_LOADER_MODULE = "graphfold_keras_loader"


def convert(job: Job) -> Outcome:
    source = Path(job.source)
    original = pyfunc.load_model(str(source), suppress_warnings=True)
    exported = _saved_model_of(original, source, Path(job.folder))
    inputs = model_calls.call_inputs(tf.saved_model.load(str(exported)))[0]
    sample = _sample_input(original.metadata, source, inputs)
    data = calibration_data(job.samples, original.metadata, source)

    _write_model_files(source, job.result)
    optimized = job.result / keras_loader.SAVED_MODEL_FOLDER
    with job.server.connect() as client:
        _, report = client.optimize(
            exported,
            destination=optimized,
            passes=job.pipeline,
            data=data,
            diffs=False,
            request_id=job.request_id,
            labels=job.labels,
        )
    sample = first_samples(data, like=sample, inputs=inputs)
    floor = noise_floor(report)
    # The signatures of a Keras model make the same call as MLflow does.
    if _is_keras(original.metadata):
        verified = _verify_signatures(exported, optimized, sample, floor)
    else:
        verified = _verify_calls(exported, optimized, sample, floor, Path(job.folder))
    result = pyfunc.load_model(str(job.result), suppress_warnings=True)
    predictions = _compare_predictions(original.predict(sample), result.predict(sample), floor)
    checks = [*verified.outputs, *predictions]
    _require_passed(checks)

    (job.result / REPORT_FILE).write_text(json_format.MessageToJson(report))
    figures = {
        "version": report.graphfold_version,
        "batch_norms_folded": report.batch_norms_folded,
        "batch_norms_left": report.batch_norms_left,
        "nodes": report.after.size.nodes,
        "weight_bytes": report.after.size.weight_bytes,
        "largest_error": f"{max(check.largest_error for check in checks):.3g}",
    }
    if floor is not None:
        figures["sqnr_db"] = f"{min(check.sqnr_db for check in checks):.1f}"
    if any(layer.is_int8 for layer in report.quantization.layers):
        figures["requirement"] = report.quantization.requirement
    if verified.skipped:
        figures["skipped_settings"] = ", ".join(sorted({each.setting for each in verified.skipped}))
    return Outcome({f"graphfold.{name}": str(value) for name, value in figures.items()})


def _is_keras(model: Model) -> bool:
    return "keras" in model.flavors or model.flavors["tensorflow"].get("model_type") == "keras"


def _saved_model_of(original: Any, source: Path, scratch: Path) -> Path:
    if not _is_keras(original.metadata):
        return source / str(original.metadata.flavors["tensorflow"]["saved_model_dir"])
    declared_inputs = _declared_inputs(original.metadata)
    model_calls.save_keras(original.get_raw_model(), declared_inputs, scratch / "exported")
    return scratch / "exported"


def _declared_inputs(model: Model) -> Any:
    """The TensorSpecs of the MLflow signature, if it has any."""
    schema = model.get_input_schema()
    if schema is None or not schema.is_tensor_spec():
        return None
    specs = {
        each.name: tf.TensorSpec(
            [None if size < 0 else size for size in each.shape],
            tf.as_dtype(each.type),
            each.name or "inputs",
        )
        for each in schema.inputs
    }
    return specs.get(None, specs)


def _sample_input(model: Model, folder: Path, inputs: Any) -> Any:
    """The model's input example, or else seeded random values."""
    if (example := model.load_input_example(str(folder))) is not None:
        return example
    generator = np.random.default_rng(0)
    try:
        return tf.nest.map_structure(
            lambda spec: random_value(
                spec.name, spec.dtype, shape_for(spec.name, spec.shape), generator
            ),
            _declared_inputs(model) or inputs,
        )
    except errors.ModelError as error:
        raise errors.ModelError(f"{error}: log the model with an input_example") from error


def _verify_calls(
    exported: Path, optimized: Path, sample: Any, floor: float | None, scratch: Path
) -> Verification:
    model_calls.save_with_calls_as_signatures(exported, scratch / "before")
    try:
        model_calls.save_with_calls_as_signatures(optimized, scratch / "after")
    except errors.ModelError as error:
        raise errors.ModelError(
            "its __call__ is left out of the result, as it is if it has training=True or updates "
            "moving averages; log a module that is traced for inference"
        ) from error
    return _verify_signatures(scratch / "before", scratch / "after", sample, floor)


def _verify_signatures(
    exported: Path, optimized: Path, sample: Any, floor: float | None
) -> Verification:
    """Each signature gets the arrays of `sample` that fit it, and random values for the rest."""
    checks: list[OutputCheck] = []
    skipped: list[SkippedCheck] = []
    for key, signature in tf.saved_model.load(str(optimized)).signatures.items():
        inputs = {}
        for name, spec in signature.structured_input_signature[1].items():
            value = sample.get(name) if isinstance(sample, dict) else sample
            if isinstance(value, np.ndarray) and _fits(value, spec):
                inputs[name] = value
        verified = verify(exported, optimized, signature=key, inputs=inputs, min_sqnr=floor)
        checks += verified.outputs
        skipped += verified.skipped
    _require_passed(checks)
    return Verification(checks, skipped)


def _fits(array: Any, spec: Any) -> bool:
    return tf.as_dtype(array.dtype) == spec.dtype and spec.shape.is_compatible_with(array.shape)


def _compare_predictions(expected: Any, actual: Any, floor: float | None) -> list[OutputCheck]:
    tf.nest.assert_same_structure(expected, actual)
    pairs = zip(tf.nest.flatten(expected), tf.nest.flatten(actual), strict=True)
    criterion = Criterion(min_sqnr=floor)
    return [compare("predict", np.asarray(old), np.asarray(new), criterion) for old, new in pairs]


def _require_passed(checks: Sequence[OutputCheck]) -> None:
    if failed := [check for check in checks if not check.passed]:
        raise errors.ModelError(f"the result does not compute the same: {Verification(failed)}")


def _write_model_files(source: Path, result: Path) -> None:
    """Keeps the signature, the examples and the environment, and makes the flavor a tf.Module's."""
    model = Model.load(source)
    replaced = {"registered_model_meta"} | {
        flavor.get(key)
        for flavor in model.flavors.values()
        for key in ("code", "data", "saved_model_dir")
    }
    shutil.copytree(source, result, ignore=lambda at, _: replaced if Path(at) == source else ())

    loader = {"loader_module": "mlflow.tensorflow"}
    if _is_keras(model):
        loader = {"loader_module": _LOADER_MODULE, "code": "code"}
        (result / "code").mkdir()
        shutil.copy(keras_loader.__file__, result / "code" / f"{_LOADER_MODULE}.py")
    kept = {k: v for k, v in model.flavors["python_function"].items() if k not in ("code", "data")}
    Model(
        flavors={
            "python_function": kept | loader,
            "tensorflow": {
                "model_type": "tf2-module",
                "saved_model_dir": keras_loader.SAVED_MODEL_FOLDER,
            },
        },
        signature=model.signature,
        saved_input_example_info=model.saved_input_example_info,
        metadata=model.metadata,
        model_uuid=uuid.uuid4().hex,
    ).save(result / "MLmodel")


def main() -> None:
    job = Job.receive()
    try:
        outcome = convert(job)
    except errors.GraphfoldError as error:
        outcome = Outcome.of(error)
    except Exception as error:  # A model's own code, Keras and TensorFlow raise anything.
        traceback.print_exc()
        outcome = Outcome(failure=f"{type(error).__name__}: {error}")
    job.answer(outcome)


if __name__ == "__main__":
    main()
