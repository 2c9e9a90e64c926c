"""python -m graphfold verify BEFORE AFTER. Exit status: 0 passed, 1 failed, 2 wrong usage."""

import argparse
import json
import os
import sys
from typing import Any

from graphfold.errors import GraphfoldError
from graphfold.sample_files import read_samples
from graphfold.verification import verify


def _assignment(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), json.loads(value.lower())
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not NAME=VALUE, with a value such as false, 0.5 or [1, 2]"
        ) from None


def _shape(text: str) -> tuple[str, list[int]]:
    name, equals, listed = text.partition("=")
    sizes = listed.strip("[] ").replace(",", " ").split()
    if not equals or not all(size.isdecimal() for size in sizes):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=SIZES, such as image=1,224,224,3")
    return name.strip(), [int(size) for size in sizes]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m graphfold")
    command = parser.add_subparsers(dest="command", required=True).add_parser(
        "verify", help="run two models in TensorFlow's three settings, and compare their outputs"
    )
    add = command.add_argument
    add("before", help="a .pb, .pbtxt or .meta file, or a SavedModel folder")
    add("after", help="the same, after graphfold")
    add("--outputs", default="", metavar="A,B", help="default: the signatures', or AFTER's sinks")
    add("--data", metavar="FILE.npz", help="input values, by name; the others are random")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add("--set", type=_assignment, metavar="NAME=VALUE", help="one input's value", **repeated)
    add("--shape", type=_shape, metavar="NAME=SIZES", help="a random input's shape", **repeated)
    add("--signature", metavar="KEY", help="a signature to compare; default: all", **repeated)
    add("--checkpoint", metavar="PREFIX", help="the variables of a MetaGraph")
    add("--seed", type=int, default=0, help="of the random inputs")
    criterion = command.add_mutually_exclusive_group().add_argument
    criterion("--tolerance", type=float, help="as a share of an output's largest magnitude")
    criterion("--min-sqnr", type=float, metavar="DB", help="the noise floor of a quantized model")
    return parser


def main() -> int:
    arguments = _parser().parse_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    try:
        data = {} if arguments.data is None else read_samples(arguments.data)
        named, unnamed = (data, None) if isinstance(data, dict) else ({}, data)
        result = verify(
            arguments.before,
            arguments.after,
            inputs=named | dict(arguments.set),
            samples=unnamed,
            outputs=arguments.outputs.replace(",", " ").split(),
            shapes=dict(arguments.shape),
            signature=arguments.signature,
            checkpoint=arguments.checkpoint,
            seed=arguments.seed,
            tolerance=arguments.tolerance,
            min_sqnr=arguments.min_sqnr,
        )
    except (GraphfoldError, ImportError, OSError, ValueError) as error:
        print(f"graphfold: {error}", file=sys.stderr)
        return 1
    print(result)
    return 0 if result.passed else 1


if __name__ == "__main__":
    sys.exit(main())
