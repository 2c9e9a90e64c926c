"""Runs the benchmarks, and prints their figures as Markdown tables.

It leaves TensorFlow to other processes, whose memory would count towards each program's peak.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import (
    BUILD,
    HERE,
    MODELS,
    Command,
    Cost,
    google_medians,
    optimize,
    print_table,
    run,
    script,
)
from int8_parts import int8, runtime

NETWORKS = ["resnet50-keras2", "resnet50-keras3", "mobilenetv2-keras3"]
RACED = [*NETWORKS[:2], "60-wide-layers", "1000-layers", "10000-layers"]
PEERS = ["Grappler", "optimize_for_inference"]
PEER_LIMIT_SECONDS = 120
TIMED_OUT = 124  # The exit status of `timeout`.
ROUNDS = 11
LARGE_ROUNDS = 7
MEBIBYTE = 1 << 20


def model_file(name: str) -> Path:
    return MODELS / f"{name}.pb"


def race(model: Path, out: Path) -> dict[str, Cost | None]:
    copy = ["dd", f"if={model}", f"of={out}", "bs=1M", "status=none"]
    commands = {"copy": copy, "graphfold": optimize(model, out)}
    rounds: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(ROUNDS):
        for name, command in commands.items():
            rounds[name].append(run(command)[0])
            out.unlink()
    # The fastest, since a virtual machine's first touch of a page can cost more than the work.
    costs: dict[str, Cost | None] = {name: min(each) for name, each in rounds.items()}
    for peer in PEERS:
        command = script("tensorflow_optimizers", peer, model, out)
        try:
            cost, seconds = run(["timeout", str(PEER_LIMIT_SECONDS), *command])
            costs[peer] = Cost(float(seconds), cost.peak_mib)
        except subprocess.CalledProcessError as error:
            if error.returncode != TIMED_OUT:
                raise
            costs[peer] = None
        out.unlink(missing_ok=True)
    return costs


def files(out: Path) -> None:
    races = {name: race(model_file(name), out) for name in RACED}
    seconds = {
        name: {rival: cost.seconds if cost else None for rival, cost in costs.items()}
        for name, costs in races.items()
    }
    rows = []
    for name, costs in races.items():
        copy, ours, *peers = costs.values()
        assert copy and ours
        size = model_file(name).stat().st_size / MEBIBYTE
        best = min(filter(None, peers), default=None)
        rows.append(
            [f"{name}, {size:.0f} MiB", f"{copy.seconds:.3g} s", ours]
            + [peer or f"over {PEER_LIMIT_SECONDS} s" for peer in peers]
            + [f"{ours.seconds / copy.seconds:.2f}"]
            + [f"{best.seconds / ours.seconds:.0f}" if best else ""]
        )
    print_table(["Model", "Copy", "graphfold", *PEERS, "Over the copy", "Times as fast"], rows)

    from plot import draw  # Only now, so that it is in no peak.

    draw(seconds, MODELS / "performance.png")


def saved_model(_: Path) -> None:
    print(run(script("freeze_saved_model"))[1], end="")


def large_saved_model(out: Path) -> None:
    source, result = out.with_name("large"), out.with_name("result")
    run(script("large_saved_model", "make", source))
    size = sum(each.stat().st_size for each in source.rglob("*") if each.is_file()) / MEBIBYTE
    commands: dict[str, Command] = {
        "copy": ["cp", "-r", source, result],
        "graphfold": [BUILD / "bin/graphfold", "optimize", source, "-o", result],
    }
    rounds: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(LARGE_ROUNDS):
        for name, command in commands.items():
            shutil.rmtree(result, ignore_errors=True)
            rounds[name].append(run(command)[0])
    error = run(script("large_saved_model", "compare", source, result))[1].strip()
    copy, ours = (min(each).seconds for each in rounds.values())
    beyond = max(cost.peak_mib for cost in rounds["graphfold"]) - size
    print_table(
        ["Size", "Copy", "graphfold", "Over the copy", "Memory beyond the input", "Off by"],
        [
            [f"{size:.0f} MiB", f"{copy:.2f} s", f"{ours:.2f} s", f"{ours / copy:.2f}"]
            + [f"{beyond:.0f} MiB", error]
        ],
    )
    shutil.rmtree(source)
    shutil.rmtree(result)


def grpc(_: Path) -> None:
    models = map(model_file, ["resnet50-keras2", "10000-layers", "10-layers"])
    _cost, figures = run([BUILD / "bin/grpc_benchmark", BUILD / "bin/graphfold-server", *models])
    print_table(["Figure", "Value"], json.loads(figures).items())


def sharing(_: Path) -> None:
    print(run(script("small_beside_greedy", BUILD / "bin"))[1], end="")


def soak(minutes: float) -> None:
    print("\n## soak\n", flush=True)
    subprocess.run(script("soak", BUILD / "bin", str(minutes)), check=True)


def kernels(_: Path) -> None:
    for size in ("512MiB_in_chunks", "512MiB"):
        print_kernel_shares(size)


def print_kernel_shares(size: str) -> None:
    medians = google_medians("scale_benchmark", "bytes_per_second", f"^{size}/")
    speeds = {name.removeprefix(f"{size}/"): speed for name, speed in medians.items()}
    memcpy = speeds.pop("memcpy")
    shares: dict[str, dict[str, str]] = {}
    for name, speed in sorted(speeds.items()):
        kind, dtype, *layout = name.split("/")
        row = layout[0] if kind == "kernel" else kind
        shares.setdefault(row, {})[dtype] = f"{speed / memcpy:.0%}"
    print(f"{size}, memcpy: {memcpy / 1e9:.1f} GB/s\n")
    dtypes = ["float", "double", "half", "bfloat16"]
    print_table(["Case", *dtypes], ([row, *map(by.get, dtypes)] for row, by in shares.items()))


def serving(out: Path) -> None:
    rows = []
    for name in NETWORKS:
        run(optimize(model_file(name), out))
        times = json.loads(run(script("serve_models", model_file(name), out))[1])
        rows.append(
            [name]
            + [
                f"{before * 1e3:.1f} → {after * 1e3:.1f} ms ({before / after:.2f}×)"
                for before, after in (times["load"], times["answer"])
            ]
        )
    print_table(["Model", "Load", "Answer"], rows)


def minilm(_: Path) -> None:
    command = script("serve_minilm", BUILD / "bin/graphfold", MODELS / "minilm")
    for onednn, title in (("1", "With oneDNN"), ("0", "Without oneDNN")):
        table = run(["env", f"TF_ENABLE_ONEDNN_OPTS={onednn}", *command])[1]
        print(f"{title}\n\n{table}")


def serving_memory(out: Path) -> None:
    """Follows `minilm`, which downloads the model."""
    models = {"Original": MODELS / "minilm/saved_model/1"}
    if not models["Original"].exists():
        minilm(out)
    for weights in ("constants", "variables"):
        models[weights] = out.with_name(weights)
        command = [BUILD / "bin/graphfold", "optimize", models["Original"], "--weights", weights]
        run([*command, "-o", models[weights]])

    def cost(loader: str, model: Path) -> str:
        command = ["env", "TF_ENABLE_ONEDNN_OPTS=1", *script("serving_memory", loader, model)]
        found = json.loads(run(command)[1])
        return f"{found['mib']:.0f} MiB, {found['load']:.1f} s, {found['answer'] * 1e3:.1f} ms"

    rows = [[name, cost("python", each), cost("session", each)] for name, each in models.items()]
    print_table(["Memory, load, answer", "tf.saved_model.load", "The C++ loader"], rows)


def digits(_: Path) -> None:
    for is_legacy in (0, 1):
        print(run(["env", f"TF_USE_LEGACY_KERAS={is_legacy}", *script("quantized_digits")])[1])


def applications(_: Path) -> None:
    print(run(script("quantized_applications"))[1], end="")


PARTS = {
    part.__name__: part
    for part in (
        files,
        saved_model,
        large_saved_model,
        grpc,
        sharing,
        kernels,
        serving,
        minilm,
        serving_memory,
        int8,
        runtime,
        digits,
        applications,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    choices = f"any of {', '.join(PARTS)}, soak; default: all but soak"
    parser.add_argument("parts", nargs="*", help=choices)
    parser.add_argument("--minutes", type=float, default=20, help="of the soak; default: 20")
    arguments = parser.parse_args()
    parts = [part for part in arguments.parts or PARTS if part != "soak"]
    if unknown := [part for part in parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}")
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    folders = ("client/python", "docs/examples", "tests/e2e")
    os.environ["PYTHONPATH"] = os.pathsep.join(str(HERE.parents[1] / each) for each in folders)
    os.environ["PATH"] = os.pathsep.join([str(BUILD / "bin"), *os.get_exec_path()])
    MODELS.mkdir(exist_ok=True)
    if set(parts) & {"files", "saved_model", "large_saved_model", "grpc", "serving"}:
        subprocess.run(script("make_models", MODELS), check=True)
    # In memory, so that no disk is measured.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        for part in parts:
            print(f"\n## {part}\n", flush=True)
            PARTS[part](Path(scratch) / "out.pb")
    if "soak" in arguments.parts:
        soak(arguments.minutes)


if __name__ == "__main__":
    main()
