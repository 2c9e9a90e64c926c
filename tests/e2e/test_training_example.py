"""docs/examples/quantize_digits.py, from a float net to an 8-bit TFLite model."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT
from sklearn.datasets import load_digits
from tf_settings import SETTINGS
from tflite_models import run_tflite, tensor_types

WITHOUT_GRAPPLER = """
import runpy, sys, tensorflow as tf
tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.usefixtures("engine_on_path")
@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_the_example_trains_an_accurate_8_bit_model(tmp_path, setting):
    python = [sys.executable] if setting.grappler else [sys.executable, "-c", WITHOUT_GRAPPLER]
    path = tmp_path / "digits.tflite"
    command = [*python, ROOT / "docs/examples/quantize_digits.py", path]
    env = os.environ | {"TF_ENABLE_ONEDNN_OPTS": str(int(setting.onednn))}
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    simulated = re.fullmatch(r"Folded 3 batch norms. Accuracy: (.+)%\n", result.stdout)
    assert simulated, result.stdout

    # Biases and shapes are 32-bit integers in any 8-bit model.
    assert tensor_types(path) == {np.int8, np.int32}
    digits = load_digits()
    ((logits, _),) = run_tflite(path, [digits.images[::5, ..., None] / 16])
    percent = 100 * np.mean(logits.argmax(axis=1) == digits.target[::5])
    assert percent >= 97
    assert percent == pytest.approx(float(simulated[1]), abs=0.65)
