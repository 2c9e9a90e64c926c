#!/usr/bin/env bash
# Writes the Python package's message classes under FOLDER (default: client/python).
#
# They are checked in, because code from a newer protoc refuses to load under the protobuf that
# TensorFlow pins. Debian 12's protoc 3.21 makes code that loads under 3.20 and later.
set -euo pipefail
root=$(dirname "${BASH_SOURCE[0]}")/..
folder=${1:-$root/client/python}
protoc -I "$root/protos" --python_out="$folder" --pyi_out="$folder" "$root"/protos/graphfold/v1/*.proto
