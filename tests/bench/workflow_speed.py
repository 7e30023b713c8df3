"""embed, annotate, map and de beside scvi-tools, on the same cores, model and file; and embed's memory."""

import argparse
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
    "embed": ("embed", "brain", {"cells": 100_000}, {}),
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


def time_peer(case):
    """Prints scvi-tools' seconds for embed and de, and its cells a second in training. Its imports are left
    out; only embed includes reading the file."""
    import anndata
    import scvi

    command, model_name, cells, options = CASES[case]
    path, data = str(model_named(model_name)), common.simulated(**cells, genes=2000)
    kind = scvi.model.SCANVI if model_name == "scanvi" else scvi.model.SCVI
    start = time.perf_counter()
    adata = anndata.read_h5ad(data)
    if command == "map":
        del adata.obs["cell_type"]
        return print(rivals.cells_per_second(kind.load_query_data(adata, path)))
    model = kind.load(path, adata, accelerator="cpu")
    if command == "annotate":
        return print(
            rivals.cells_per_second(scvi.model.SCANVI.from_scvi_model(model, "Unknown", "cell_type"))
        )
    if command == "embed":
        model.get_latent_representation()
    else:
        start = time.perf_counter()
        model.differential_expression(silent=True, **options)
    print(time.perf_counter() - start)


def time_ours(case, cores):
    """The same figures, of which the seconds are the whole command's."""
    command, model_name, cells, options = CASES[case]
    out = common.WORK / f"out-{command}"
    options = options | ({"labels_key": "cell_type"} if command == "annotate" else {})
    words = [
        command,
        model_named(model_name),
        common.simulated(**cells, genes=2000),
        *program.flags(out=out, overwrite=True, **options),
    ]
    if "max_steps" in options:
        # scvi-tools does not validate unless it is asked to.
        program.run(*words, "--train-size=1", prefix=common.on_cores(cores))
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
    parser.add_argument("--peer", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        return time_peer(arguments.peer)

    common.heading("Case", "scvi-tools", "syncyte", "Ratio")
    for case in filter(CASES.__contains__, arguments.cases):
        ours = time_ours(case, arguments.cores)
        theirs = common.number_from(
            [sys.executable, "-m", "bench.workflow_speed", "--peer", case],
            arguments.cores,
            common.environment(arguments.cores) | rivals.KEPT_HEAP,
        )
        if "max_steps" in CASES[case][3]:
            common.row(
                f"`{case}`", f"{theirs:,.0f} cells/s", f"{ours:,.0f} cells/s", f"{ours / theirs:.1f} \u00d7"
            )
        else:
            common.row(f"`{case}`", f"{theirs:.2f} s", f"{ours:.2f} s", f"{theirs / ours:.1f} \u00d7")
    if "memory" in arguments.cases:
        common.heading("Cells", "Peak resident memory of embed")
        for cells in (100_000, 1_000_000):
            common.row(f"{cells:,}", f"{peak_megabytes(cells):.1f} MB")


if __name__ == "__main__":
    main()
