#!/usr/bin/env bash
# usage: tests/fuzz/fuzz.sh [SECONDS [TARGET...]]
#
# Builds the fuzz targets with clang in build-fuzz, and runs each for SECONDS (600). Run
# `./run test` first: the first inputs come from its build and its Python environment.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

seconds=${1:-600}
targets=("${@:2}")
[ ${#targets[@]} -gt 0 ] || mapfile -t targets < <(basename -s .cc tests/fuzz/targets/*.cc)
corpus=build-fuzz/corpus

cmake -S . -B build-fuzz -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++ \
  -DCMAKE_BUILD_TYPE=Fuzz -DCMAKE_CXX_FLAGS_FUZZ="-O1 -DNDEBUG" \
  -DGRAPHFOLD_SANITIZE=address,undefined,fuzzer-no-link
cmake --build build-fuzz --parallel "${JOBS:-$(nproc)}" --target fuzzers
[ -d $corpus/object_graph ] || "${PYTHON:-.venv/bin/python}" tests/fuzz/make_seeds.py build/bin $corpus

export GRAPHFOLD_VARIABLES=$corpus/model/variables
export GRAPHFOLD_OBJECTS=$corpus/objects
# With as many features as a pipeline has, the entropic schedule would take most of the time.
for target in "${targets[@]}"; do
  "build-fuzz/bin/${target}_fuzzer" -max_total_time="$seconds" -timeout=60 -verbosity=0 -print_funcs=0 \
    -entropic=0 -print_final_stats=1 -artifact_prefix="build-fuzz/$target-" "$corpus/$target"
done
