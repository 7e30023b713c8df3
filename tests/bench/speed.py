"""Training speed at K = 1 beside scvi-tools, on the same cores and file, and where a step's time goes."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time

from bench import common
from support import inputs, program

# The simulated cells, the model, the cells in a block, and the epochs that syncyte is timed for.
SHAPES = {
    "brain": ({"cells": 100_000, "genes": 2000}, inputs.BRAIN, 128, 2),
    "whole": ({"cells": 12_000, "genes": 36_601, "nonzeros_per_cell": 5000}, inputs.BRAIN, 128, 1),
    "census": (
        {"cells": 50_000, "genes": 8000, "batches": 11_000},
        {"batch_key": "batch", "gene_likelihood": "nb", "n_layers": 2, "n_latent": 50},
        1024,
        1,
    ),
    "reference": (
        {"cells": 100_000, "genes": 2000},
        {
            "batch_key": "library",
            "gene_likelihood": "nb",
            "n_layers": 2,
            "n_latent": 30,
            "use_batch_norm": "none",
            "use_layer_norm": "both",
            "encode_covariates": True,
            "deeply_inject_covariates": False,
        },
        128,
        2,
    ),
    "screen": (
        {"cells": 12_000, "genes": 62_710, "nonzeros_per_cell": 4000},
        {"gene_likelihood": "nb", "size_factor_key": "total_counts"},
        128,
        1,
    ),
}
PEER_SECONDS = 8
PEER_WARM_UP_STEPS = 5


def peer_cells_per_second(model, **options):
    """In training, leaving out the start and the first steps."""
    import lightning

    from support import peer

    marks = []

    class Clock(lightning.Callback):
        def on_train_batch_end(self, trainer, module, outputs, batch, index):
            # scANVI's second block has the labelled cells.
            marks.append((time.perf_counter(), len((batch if "X" in batch else batch[0])["X"])))
            if len(marks) > PEER_WARM_UP_STEPS:
                trainer.should_stop = marks[-1][0] - marks[PEER_WARM_UP_STEPS][0] > PEER_SECONDS

    peer.train(model, callbacks=[Clock()], **options)
    timed = marks[PEER_WARM_UP_STEPS:]
    return sum(n for _, n in timed[1:]) / (timed[-1][0] - timed[0][0])


def time_peer(shape):
    import anndata

    from support import peer

    cells, model, block, _ = SHAPES[shape]
    print(
        peer_cells_per_second(
            peer.new_model(anndata.read_h5ad(common.simulated(**cells)), **model), batch_size=block
        )
    )


def number_from(words, cores):
    threads = {name: str(cores) for name in ["OMP_NUM_THREADS", "MKL_NUM_THREADS"]}
    words = [*common.on_cores(cores), *map(str, words)]
    result = subprocess.run(words, env=os.environ | threads, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def gemm_floor(shape, cores):
    """Seconds a cell for the output heads' products alone, as dense GEMMs."""
    cells, model, block, _ = SHAPES[shape]
    heads = 2 if model.get("gene_likelihood", "zinb") == "zinb" else 1
    return heads * number_from([program.BIN / "gemm_floor", block, 128, cells["genes"]], cores) / block


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--cores", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--repeats", type=int, default=3, help="the median is reported")
    parser.add_argument("--simd", help="hold syncyte, but not scvi-tools, to this instruction set")
    parser.add_argument("--peer", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        return time_peer(arguments.peer)

    profiles = {}
    common.heading("Shape", "Cores", "scvi-tools, cells/s", "syncyte, cells/s", "Ratio")
    for shape in arguments.shapes:
        cells, model, block, epochs = SHAPES[shape]
        data = common.simulated(**cells)
        options = (
            model
            | {"batch_size": block, "max_epochs": epochs}
            | ({"simd": arguments.simd} if arguments.simd else {})
        )
        for cores in arguments.cores:
            theirs, ours = [], []
            for _ in range(arguments.repeats):
                theirs.append(number_from([sys.executable, "-m", "bench.speed", "--peer", shape], cores))
                run = common.train(data, prefix=common.on_cores(cores), **options)
                assert run.history["elbo_validation"].iloc[-1] < float("inf")
                ours.append(run.facts)
            facts = sorted(ours, key=lambda each: each["cells_per_second"])[len(ours) // 2]
            speed, peer_speed = facts["cells_per_second"], statistics.median(theirs)
            common.row(
                f"`{shape}`", cores, f"{peer_speed:,.0f}", f"{speed:,.0f}", f"{speed / peer_speed:.1f} \u00d7"
            )
            trained = speed * facts["train_seconds"]
            phases = {
                name: seconds / trained for name, seconds in facts["layout"][0]["phase_seconds"].items()
            }
            profiles[f"`{shape}`, {cores}"] = phases | {
                "all": 1 / speed,
                "GEMM floor": gemm_floor(shape, cores),
            }

    print(f"\nMicroseconds a cell, by shape and cores. {facts['processor']}, {facts['simd']}.")
    common.heading("Phase", *profiles)
    for phase in next(iter(profiles.values())):
        if any(profile[phase] for profile in profiles.values()):
            common.row(phase, *(f"{1e6 * profile[phase]:.1f}" for profile in profiles.values()))


if __name__ == "__main__":
    main()
