"""docs/examples/quantize_digits.py, from a float net to an 8-bit TFLite model."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from conftest import ROOT
from tf_settings import SETTINGS

# A session without a configuration of its own takes this option.
WITHOUT_GRAPPLER = """
import runpy, sys, tensorflow as tf
tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_the_example_trains_an_8_bit_model_as_accurate_as_the_float_one(server, tmp_path, setting):
    python = [sys.executable] if setting.grappler else [sys.executable, "-c", WITHOUT_GRAPPLER]
    command = [*python, ROOT / "docs/examples/quantize_digits.py", server.address, tmp_path]
    env = os.environ | {"TF_ENABLE_ONEDNN_OPTS": str(int(setting.onednn))}
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Batch norms: 3 folded, 0 left" in result.stdout
    right = {name: int(n) for name, n in re.findall(r"(.+): (\d+) of 360 right", result.stdout)}
    assert right["float"] >= 345
    assert right["8-bit TFLite"] >= right["float"] - 7
    assert abs(right["8-bit TFLite"] - right["fake-quantized"]) <= 2

    tensors = tf.lite.Interpreter(str(tmp_path / "digits.tflite")).get_tensor_details()
    # Biases and shapes are 32-bit integers in any 8-bit model.
    assert {tensor["dtype"] for tensor in tensors} == {np.int8, np.int32}
    # TFLite's signed kernels take no zero point for weights.
    weights = [tensor for tensor in tensors if "weights_quant" in tensor["name"]]
    assert [tensor["quantization"][1] for tensor in weights] == [0] * 4
    assert tf.train.load_variable(str(tmp_path / "quantized"), "global_step") == 600
