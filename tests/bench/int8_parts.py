"""The parts `int8` and `runtime` of the benchmarks."""

import json
from pathlib import Path

from harness import BUILD, MODELS, Command, google_medians, optimize, print_table, run, script

RESNET = MODELS / "resnet50-pretrained"
FLOAT = RESNET / "float.pb"
DATA = ("--data", RESNET / "samples.npz")
SAMPLES = 16
ROUNDS = 5


def in_tensorflow(*models: Path, onednn_limit: str = "ALL") -> list[dict[str, float]]:
    settings = ["TF_ENABLE_ONEDNN_OPTS=1", f"ONEDNN_MAX_CPU_ISA={onednn_limit}"]
    command = ["env", *settings, *script("quantize_resnet", "measure", RESNET, *models)]
    return json.loads(run(command)[1])


def make_resnet() -> None:
    RESNET.mkdir(exist_ok=True)
    if not FLOAT.exists():
        run(script("quantize_resnet", "make", RESNET))


def int8(out: Path) -> None:
    make_resnet()
    has_vnni = "vnni" in Path("/proc/cpuinfo").read_text()
    for cpu in ["vnni", "avx2"] if has_vnni else ["avx2"]:
        forms: dict[str, tuple[str, Command]] = {
            "With 16 samples": (f"quantize_int8(cpu={cpu})", DATA),
            "Without samples": (f"quantize_int8(cpu={cpu}, input_min=-2.1, input_max=2.6)", ()),
            "Weights alone": ("quantize_weights(per_channel=true)", ()),
        }
        results = [out.with_stem(form) for form in forms]
        costs = [
            run([*optimize(FLOAT, result), "--passes", f"inference {passes}", *flags])[0]
            for result, (passes, flags) in zip(results, forms.values(), strict=True)
        ]
        measured = in_tensorflow(*results, onednn_limit="AVX2" if cpu == "avx2" else "ALL")
        print_table(
            [f"cpu={cpu}", "Speed", "Smaller by", "Signal over noise", "Same class", "Making it"],
            (
                [result.stem, f"{found['gain']:.2f}×"]
                + [f"{FLOAT.stat().st_size / result.stat().st_size:.1f}×"]
                + [f"{found['sqnr']:.1f} dB", f"{found['kept']:.0%}"]
                + [f"{cost.cpu_seconds:.1f} s of CPU, {cost.peak_mib:.0f} MiB"]
                for result, cost, found in zip(results, costs, measured, strict=True)
            ),
        )
        print()


def runtime(out: Path) -> None:
    """Verifying a model against itself runs each sample twice, and reading it is in the time."""
    make_resnet()
    run(optimize(FLOAT, out))
    verify = ["taskset", "-c", "0", BUILD / "bin/graphfold", "verify", out, out, *DATA]
    times = [
        (run(verify)[0].seconds / (2 * SAMPLES), in_tensorflow(out)[0]["seconds"])
        for _ in range(ROUNDS)
    ]
    # The rivals cannot take turns quickly, and a shared core has slow spells.
    ours, theirs = map(min, zip(*times, strict=True))
    row = ["ResNet-50", f"{ours * 1e3:.0f} ms", f"{theirs * 1e3:.0f} ms", f"{ours / theirs:.2f}"]
    print_table(["One thread", "graphfold", "TensorFlow", "Over TensorFlow"], [row])
    print()

    speeds = google_medians("products_benchmark", "items_per_second")
    rows = []
    for size in sorted({name.partition("/")[0] for name in speeds}):
        ours, theirs = (speeds[f"{size}/{rival}"] / 1e9 for rival in ("graphfold", "OpenBLAS"))
        rows.append([size, f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.0%}"])
    print_table(["GFLOPS", "graphfold", "OpenBLAS", "Share"], rows)
