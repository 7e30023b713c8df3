"""The time from a file to a latent, with default options, beside scvi-tools on the same cores."""

import argparse
import statistics
import time

from bench import common, model_labels, model_rival, model_sets
from support import program

SETS = [*model_sets.SETS, "aml-all"]
OUT = common.WORK / "timed"


def seconds(words, cores, repeats=3, **options):
    """The whole command's, as a median."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        flags = program.flags(out=OUT, overwrite=True, **options)
        program.run(*words, *flags, prefix=common.on_cores(cores), timeout=36000)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def training(name):
    """syncyte's words, and the same for its rival."""
    data, model = model_sets.data(name), model_sets.model(name, "brain")
    return ["train", data, *program.flags(**model)], {"command": "train", "data": data, "model": model}


def labelling(name):
    task = model_labels.task(name)
    return task.words(), {"command": task.command, "data": task.data, "model": task.model}


def default(arguments):
    common.heading("Case", "scvi-tools", "syncyte", "Ratio", "With the report")
    for name in arguments.cases:
        words, task = training(name) if name in SETS else labelling(name)
        theirs = model_rival.measure(arguments.cores, **task)["seconds"]
        ours = seconds(words, arguments.cores, report=False)
        reporting = seconds(words, arguments.cores, repeats=1)
        common.row(
            name, f"{theirs:,.0f} s", f"{ours:.1f} s", f"{theirs / ours:.0f} \u00d7", f"{reporting:.1f} s"
        )


def whole(arguments):
    """scvi-tools to its end: as it comes, with early stopping, and with the fast schedule's settings."""
    from bench import model_scores

    common.heading("Data", "Trained by", "Epochs", "Time", "Held-out ELBO", "Accuracy", "Mixing")
    for name in arguments.whole:
        words, task = training(name)
        ours = {"seconds": seconds(words, arguments.cores, report=False)}
        run = program.Run(OUT)
        ours |= {"epochs": run.facts["epochs"], "elbo": model_scores.held_out_elbo(run, task["data"])}
        print_whole(name, "syncyte", ours | model_scores.neighbour_scores(run.latent, task["data"]))
        for title, options in {
            "scvi-tools, tuned": {"max_epochs": ours["epochs"], "plan_kwargs": model_rival.TUNED},
            "scvi-tools, early stopping": {"early_stopping": True},
            "scvi-tools": {},
        }.items():
            print_whole(
                name, title, model_rival.measure(arguments.cores, **task, options=options, scored=True)
            )


def print_whole(name, title, found):
    scores = f"{found['elbo']:.1f}", f"{found['accuracy']:.3f}", f"{found['mixing']:.2f}"
    common.row(name, title, found["epochs"], f"{found['seconds']:,.1f} s", *scores)


def atlas(arguments):
    """Two million cells: ten epochs of scvi-tools' schedule, and the fast one at several K."""
    from bench import model_scores

    words, task = training("atlas")
    common.heading("Schedule", "K", "Steps", "Time", "Held-out ELBO", "Accuracy", "Mixing", "Rare types")
    for schedule, k in [("fast", 1), ("fast", 8), ("fast", 64), ("scvi-tools", 1)]:
        taken = seconds(words, arguments.cores, repeats=1, schedule=schedule, blocks_per_step=k, report=False)
        run = program.Run(OUT)
        near = model_scores.neighbour_scores(run.latent, task["data"])
        elbo = model_scores.held_out_elbo(run, task["data"])
        scores = f"{elbo:.1f}", f"{near['accuracy']:.3f}", f"{near['mixing']:.2f}", f"{near['rare']:.3f}"
        common.row(schedule, k, f"{run.facts['steps']:,}", f"{taken:.0f} s", *scores)


def main(words=None):
    parts = {part.__name__: part for part in (default, whole, atlas)}
    cases = [*SETS, *model_labels.TASKS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases, help="for the part default")
    parser.add_argument("--whole", nargs="+", choices=SETS, default=["pbmc"], help="for the part whole")
    parser.add_argument("--cores", type=int, default=2)
    arguments = parser.parse_args(words)
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
