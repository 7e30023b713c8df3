"""embed, annotate, map and de beside scvi-tools, on the same cores, model and file; and embed's memory."""

import argparse
import json
import statistics
import subprocess
import sys
import time

from bench import common, rivals
from support import commands, inputs, program

REFERENCE = {
    "batch_key": "library",
    "n_layers": 2,
    "n_latent": 30,
    "gene_likelihood": "nb",
    **inputs.REFERENCE,
}
# The command, the model that it starts from, the simulated cells, and its options.
CASES = {
    "embed": ("embed", "brain", {"cells": 1_000_000}, {}),
    "annotate-20": ("annotate", "brain", {"cells": 100_000}, {"max_steps": 150}),
    "annotate-200": ("annotate", "brain", {"cells": 100_000, "cell_types": 200}, {"max_steps": 25}),
    "map-scvi": ("map", "reference", {"cells": 100_000, "libraries": 50}, {"max_steps": 300}),
    "map-20": (
        "map",
        "scanvi",
        {"cells": 100_000, "libraries": 50},
        {"max_steps": 150, "ignore_labels": True},
    ),
    "de-vanilla": ("de", "brain", {"cells": 20_000}, {"groupby": "batch"}),
    "de-change": ("de", "brain", {"cells": 20_000}, {"groupby": "batch", "mode": "change"}),
}


def model_named(name):
    path, data = common.WORK / f"model-{name}", common.simulated(cells=100_000, genes=2000)
    if (path / "run.json").exists():
        return path
    if name == "scanvi":
        return commands.annotate(
            model_named("reference"), data, path, labels_key="cell_type", max_steps=300, overwrite=True
        ).path
    return program.train(
        data, path, max_epochs=1, overwrite=True, **(inputs.BRAIN if name == "brain" else REFERENCE)
    ).path


def time_peer(case, settings):
    """Prints scvi-tools' seconds for embed and de, and its cells a second in training. Its imports are left
    out; only embed includes reading the file."""
    import scvi
    import torch

    # In bf16, scANVI's probabilities do not sum to 1 closely enough for this check.
    torch.distributions.Distribution.set_default_validate_args(False)
    command, model_name, cells, options = CASES[case]
    path, data = str(model_named(model_name)), common.simulated(**cells, genes=2000)
    kind = scvi.model.SCANVI if model_name == "scanvi" else scvi.model.SCVI
    start = time.perf_counter()
    adata = common.read_for_peer(data)
    if command == "map":
        del adata.obs["cell_type"]
        return print(rivals.cells_per_second(kind.load_query_data(adata, path), **settings.for_train()))
    model = kind.load(path, adata, accelerator="cpu")
    if command == "annotate":
        model = scvi.model.SCANVI.from_scvi_model(model, "Unknown", "cell_type")
        return print(rivals.cells_per_second(model, **settings.for_train()))
    if command == "embed":
        with torch.inference_mode():
            model.get_latent_representation(batch_size=1024)
    else:
        start = time.perf_counter()
        model.differential_expression(silent=True, **options)
    print(time.perf_counter() - start)


def best_of_peer(case, cores):
    """Its figure, and the settings that gave it."""
    plain = rivals.Settings(threads=cores, kept_heap=True)
    tried, trains = [plain], "max_steps" in CASES[case][3]
    if trains:
        tried.append(plain._replace(newest=True, fused=True))
    if trains and common.has_bf16():
        tried.append(tried[-1]._replace(bf16=True))
    figures = []
    for settings in tried:
        words = [sys.executable, "-m", "bench.workflow_speed", "--peer", case, json.dumps(settings)]
        figures.append((common.number_from(words, cores, settings.environment()), settings))
    return (max if trains else min)(figures)


def time_ours(case, cores, *more):
    """The same figures, of which the seconds are the whole command's."""
    command, model_name, cells, options = CASES[case]
    out = common.WORK / f"out-{command}"
    options = options | ({"labels_key": "cell_type"} if command == "annotate" else {})
    words = [
        command,
        model_named(model_name),
        common.simulated(**cells, genes=2000),
        *program.flags(out=out, overwrite=True, **options),
        *more,
    ]
    if "max_steps" in options:
        # scvi-tools does not validate unless it is asked to.
        program.run(*words, "--train-size=1", "--report=false", prefix=common.on_cores(cores))
        return program.Run(out).facts["cells_per_second"]
    start = time.perf_counter()
    program.run(*words, prefix=common.on_cores(cores))
    return time.perf_counter() - start


def peak_megabytes(cells):
    words = program.command(
        "embed",
        model_named("brain"),
        common.simulated(cells=cells, genes=2000),
        "--quiet",
        "--overwrite",
        "--out",
        common.WORK / "out-embed",
    )
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-c", measure, *words])) * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="*", choices=[*CASES, "memory"], default=[*CASES, "memory"])
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--avx2", action="store_true", help="hold both tools to it, in the cases that train")
    parser.add_argument("--peer", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        return time_peer(arguments.peer[0], rivals.Settings(*json.loads(arguments.peer[1])))

    held = ["--simd=avx2"] * arguments.avx2
    if arguments.avx2:
        common.hold_peer_to_avx2()
    common.heading("Case", "Precision", "scvi-tools", "syncyte", "Ratio", "scvi-tools' settings")
    for case in filter(CASES.__contains__, arguments.cases):
        trains = "max_steps" in CASES[case][3]
        if arguments.avx2 and not trains:
            continue
        ours = {
            precision: statistics.median(
                time_ours(case, arguments.cores, *[f"--precision={precision}"] * trains, *held)
                for _ in range(3)
            )
            for precision in (common.precisions() if trains else ["fp32"])
        }
        theirs, settings = best_of_peer(case, arguments.cores)
        form = "{:,.0f} cells/s" if trains else "{:.2f} s"
        for precision, figure in ours.items():
            ratio = common.times(figure / theirs if trains else theirs / figure)
            common.row(f"`{case}`", precision, form.format(theirs), form.format(figure), ratio, settings)
    if "memory" in arguments.cases:
        common.heading("Cells", "Peak resident memory of embed")
        for cells in (100_000, 1_000_000):
            common.row(f"{cells:,}", f"{peak_megabytes(cells):.1f} MB")


if __name__ == "__main__":
    main()
