"""Derives passes/ir/op_table.inc from the op registry of the installed TensorFlow.

Usage: python tools/make_op_table.py > passes/ir/op_table.inc
"""

import tensorflow as tf
from tensorflow.core.framework.op_def_pb2 import OpDef, OpList
from tensorflow.python.client import pywrap_tf_session as c_api

HEADER = """\
// Made by tools/make_op_table.py from TensorFlow {version}. Do not edit.
//
// GF_OP(name, stateful, inputs, outputs, attributes), sorted by name.
// An argument is name:[&][COUNT*]TYPE, where & marks a reference, COUNT names an
// attribute, and TYPE is a type's number, an attribute, or [an attribute that lists types].
// An attribute is name:type[=default], with the default as a serialized AttrValue in hex."""


def argument(arg: OpDef.ArgDef) -> str:
    kind = f"[{arg.type_list_attr}]" if arg.type_list_attr else arg.type_attr or str(arg.type)
    count = f"{arg.number_attr}*" if arg.number_attr else ""
    return f"{arg.name}:{'&' if arg.is_ref else ''}{count}{kind}"


def attribute(attr: OpDef.AttrDef) -> str:
    if not attr.HasField("default_value"):
        return f"{attr.name}:{attr.type}"
    default = attr.default_value.SerializeToString(deterministic=True)
    return f"{attr.name}:{attr.type}={default.hex()}"


def row(op: OpDef) -> str:
    lists = (map(argument, op.input_arg), map(argument, op.output_arg), map(attribute, op.attr))
    columns = ", ".join(f'"{" ".join(items)}"' for items in lists)
    return f"GF_OP({op.name}, {str(op.is_stateful).lower()}, {columns})"


def main() -> None:
    ops = OpList.FromString(c_api.TF_GetBuffer(c_api.TF_GetAllOpList())).op
    print(HEADER.format(version=tf.__version__))
    for op in sorted(ops, key=lambda op: op.name):
        if op.name.isidentifier():
            print(row(op))


if __name__ == "__main__":
    main()
