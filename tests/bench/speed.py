"""Training speed at K = 1 beside the fastest scvi-tools, on the same cores, and where a step's time goes."""

import argparse
import json
import statistics
import time

from bench import common, figure, rivals
from bench.common import heading, row, times
from bench.shapes import SHAPES
from support import program

HIDDEN = 128


def floor_of(shape, facts, cores):
    """Seconds a cell for the model's products as dense GEMMs, and for one pass over Adam's state."""

    def seconds(*arguments):
        return common.number_from([program.BIN / "gemm_floor", *arguments], cores) / shape.block

    genes, latent = shape.atlas["genes"], shape.model.get("n_latent", 10)
    heads = 2 if shape.model.get("gene_likelihood", "zinb") == "zinb" else 1
    inner = [(HIDDEN, HIDDEN)] * 2 * (shape.model.get("n_layers", 1) - 1)
    return {
        "first layer": seconds("first", shape.block, genes, HIDDEN),
        "hidden layers": sum(
            seconds("linear", shape.block, *sizes)
            for sizes in [*inner, (HIDDEN, 2 * latent), (latent, HIDDEN)]
        ),
        "heads": heads * seconds("linear", shape.block, HIDDEN, genes),
        "optimiser": seconds("pass", facts["weights"]),
    }


def profile_of(shape, facts, cores):
    """Microseconds a cell, and the step over its floor."""
    trained = facts["cells_per_second"] * facts["train_seconds"]
    phases = {name: seconds / trained for name, seconds in facts["layout"][0]["phase_seconds"].items()}
    step = 1 / facts["cells_per_second"] - phases["validation"]
    floor = floor_of(shape, facts, cores)
    density = facts["nonzeros"] / facts["cells"] / facts["genes"]
    sparse_floor = sum(floor.values()) - (1 - density) * floor["first layer"]
    seconds = phases | {"step": step} | {f"floor: {name}": value for name, value in floor.items()}
    return {name: f"{1e6 * value:.1f}" for name, value in seconds.items()} | {
        "step / floor": f"{step / sum(floor.values()):.2f}",
        "the same, were zero counts free": f"{step / sparse_floor:.2f}",
    }


def end_to_end(settings, cores, options):
    """From the launch, with an h5ad on disk, to the latent on disk."""
    brain, epochs = SHAPES["brain"], 10
    data = brain.data(cells=50_000)
    start = time.perf_counter()
    run = common.train(data, prefix=common.on_cores(cores), max_epochs=epochs, **brain.model, **options)
    middle = time.perf_counter()
    elbo = rivals.measure("end_to_end", settings, cores, data, epochs, common.WORK / "peer_latent.h5ad")
    ours, theirs = middle - start, time.perf_counter() - middle
    assert abs(run.history["elbo_train"].iloc[-1] / elbo - 1) < 0.005
    heading("From h5ad to latent, 10 epochs of 50,000 cells", "scvi-tools", "syncyte", "Ratio")
    row(f"`brain`, {cores} cores", f"{theirs:.0f} s", f"{ours:.1f} s", times(theirs / ours))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--cores", nargs="+", type=int, help="default: 2, and for brain 1 as well")
    parser.add_argument("--repeats", type=int, help="for a median; default: 3 for brain, else 1")
    parser.add_argument("--simd", help="hold syncyte to this instruction set, and with avx2 scvi-tools too")
    parser.add_argument("--end-to-end", action="store_true", help="also time whole runs of the brain shape")
    arguments = parser.parse_args(arguments)
    if " " in str(program.ROOT):
        parser.error("torch.compile fails in a path with a space. Run this from another checkout.")
    if arguments.simd == "avx2":
        common.hold_peer_to_avx2()
    simd = {"simd": arguments.simd} if arguments.simd else {}
    precisions = common.precisions() if arguments.simd in (None, "avx512") else ["fp32"]

    search, profiles, results, settings = rivals.Search(), {}, [], {}
    heading(
        "Shape",
        "Cores",
        "Precision",
        "scvi-tools, cells/s",
        "syncyte, cells/s",
        "Ratio",
        "An epoch",
        "scvi-tools' settings",
    )
    for name in arguments.shapes:
        shape = SHAPES[name]
        options = (
            shape.model | {"batch_size": shape.block, "max_epochs": shape.epochs, "report": False} | simd
        )
        for cores in arguments.cores or ([1, 2] if name == "brain" else [2]):
            data = shape.data()
            best, first_speed = search.fastest(name, cores)
            settings[name] = best, cores
            theirs, ours = [first_speed], {precision: [] for precision in precisions}
            for repeat in range(arguments.repeats or (3 if name == "brain" else 1)):
                if repeat > 0:
                    theirs.append(rivals.measure("speed", best, cores, name))
                for precision, runs in ours.items():
                    run = common.train(data, prefix=common.on_cores(cores), precision=precision, **options)
                    assert run.history["elbo_validation"].iloc[-1] < float("inf")
                    runs.append(run.facts)
            peer_speed = statistics.median(theirs)
            for precision, runs in ours.items():
                facts = sorted(runs, key=lambda each: each["cells_per_second"])[len(runs) // 2]
                speed, epoch = facts["cells_per_second"], f"{facts['train_seconds'] / shape.epochs:.1f} s"
                ratio = times(speed / peer_speed)
                row(f"`{name}`", cores, precision, f"{peer_speed:,.0f}", f"{speed:,.0f}", ratio, epoch, best)
                profiles[f"`{name}`, {cores}, {precision}"] = profile_of(shape, facts, cores)
            results.append(
                {"shape": name, "genes": facts["genes"], "cores": cores, "ours": speed, "theirs": peer_speed}
            )

    hardware = f"{facts['processor']}, {facts['simd']}, {facts['precision']}"
    figure.RESULTS.write_text(json.dumps({"hardware": hardware, "rows": results}))
    print(f"\nMicroseconds a cell, by shape and cores. {hardware}.")
    heading("Phase", *profiles)
    for phase in next(iter(profiles.values())):
        if any(float(profile[phase]) for profile in profiles.values()):
            row(phase, *(profile[phase] for profile in profiles.values()))
    heading("Shape", "Cores", "scvi-tools' settings", "Cells/s")
    for tried in search.tried:
        row(*tried)
    if arguments.end_to_end:
        end_to_end(*settings.get("brain", (rivals.Settings(threads=2, kept_heap=True), 2)), simd)


if __name__ == "__main__":
    main()
