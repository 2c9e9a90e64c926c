"""Each folder includes only from the folders above it."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
LAYERS = [
    "passes/base",
    "passes/kernels",
    "passes/ir",
    "passes/ops",
    "passes/analysis",
    "passes/rewrite",
    "passes/io",
    "passes/runtime",
    "passes/transforms/simplify",
    "passes/transforms/layout",
    "passes/transforms/control_flow",
    "passes/transforms/freeze",
    "passes/transforms/saved_objects",
    "passes/transforms/affine",
    "passes/transforms/convolutions",
    "passes/transforms/spellings",
    "passes/transforms/training",
    "passes/transforms/quantize",
    "passes/transforms/compat",
    "passes/transforms",
    "passes/pipeline/report",
    "passes/pipeline/inspect",
    "passes/pipeline/diff",
    "passes/pipeline",
    "protos/transport",
    "server",
    "client",
    "tests",
]
SOURCES = sorted(
    path.relative_to(ROOT).as_posix()
    for top in ("passes", "protos", "server", "client", "tests")
    for path in (ROOT / top).rglob("*")
    if path.suffix in (".h", ".cc", ".inc")
)


def layer_of(path):
    return next((i for i, layer in enumerate(LAYERS) if path.startswith(layer + "/")), None)


def includes(source):
    return re.findall(r'^#include ["<](.+?)[">]', (ROOT / source).read_text(), re.MULTILINE)


def edges(folder=""):
    found = [(s, header) for s in SOURCES if s.startswith(folder) for header in includes(s)]
    assert found
    return found


def test_every_source_is_in_a_layer():
    assert [source for source in SOURCES if layer_of(source) is None] == []


def test_no_layer_includes_a_later_one():
    assert [(s, h) for s, h in edges() if ".." in h or (layer_of(h) or 0) > layer_of(s)] == []


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("passes/", r"grpc|prometheus|spdlog|CLI/"),
        # Readers and writers convert, and edit nothing.
        ("passes/io/", r"^passes/rewrite/"),
        ("client/", r"^server/"),
        ("client/", r"^passes/(ir|ops|analysis|rewrite|runtime|transforms)/"),
    ],
)
def test_a_folder_does_without(folder, forbidden):
    assert [(s, h) for s, h in edges(folder) if re.search(forbidden, h)] == []


def test_highway_stays_inside_the_kernels():
    users = {s for s, h in edges() if h.startswith("hwy/") and not s.startswith("tests/")}
    assert users
    assert [s for s in users if not re.fullmatch(r"passes/kernels/\w+\.cc", s)] == []
