"""The fast schedule's models beside those of scvi-tools' schedule. It takes some hours on two cores."""

import argparse
import json

import numpy as np

from bench import common, model_sets
from support import program

# Each score's heading and decimals, and the most by which the fast schedule's may be lower.
SCORES = {
    "elbo": ("Held-out ELBO", 1, None),
    "accuracy": ("Accuracy", 3, 0.005),
    "mixing": ("Mixing", 2, 0.05),
    "scib": ("scib total", 3, 0),
    "rare": ("Rare types", 3, 0.02),
    "folds": ("Fold changes", 3, 0),
}


def trained(name, kind, seed, **options):
    data = model_sets.data(name)
    return common.train(data, seed=seed, **model_sets.model(name, kind), **options)


def usual(name, kind, seed):
    """A run of scvi-tools' schedule. It is long, so it is kept."""
    data, out = model_sets.data(name), common.WORK / "usual" / f"{name}-{kind}-{seed}"
    if (out / "run.json").exists():
        return program.Run(out)
    out.parent.mkdir(exist_ok=True)
    options = model_sets.model(name, kind)
    return program.train(
        data, out, schedule="scvi-tools", seed=seed, overwrite=True, timeout=36000, **options
    )


def scores_of(run, name):
    from bench import model_scores

    data = model_sets.data(name)
    return {
        "elbo": model_scores.held_out_elbo(run, data),
        **model_scores.neighbour_scores(run.latent, data),
        **model_scores.scib_scores(run.latent, data),
        "folds": model_scores.fold_change_agreement(run, data),
    }


def usual_scores(name, kind, seed):
    run = usual(name, kind, seed)
    kept = run.path / "scores.json"
    if not kept.exists():
        kept.write_text(json.dumps(scores_of(run, name), default=float))
    return json.loads(kept.read_text())


def comparison(score, theirs, ours):
    """The two means, ours in bold if it misses its bar."""
    if score not in theirs[0]:
        return ""
    _, decimals, margin = SCORES[score]
    before, after = (np.mean([each[score] for each in runs]) for runs in (theirs, ours))
    misses = after > before if margin is None else after < before - margin
    mark = "**" if misses else ""
    return f"{before:.{decimals}f} \u2192 {mark}{after:.{decimals}f}{mark}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=[*model_sets.SETS, "aml-all"], default=model_sets.SETS)
    parser.add_argument("--models", nargs="+", choices=model_sets.MODELS, default=list(model_sets.MODELS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--bf16", action="store_true", help="set the fast schedule in bf16 beside itself in fp32"
    )
    arguments = parser.parse_args()

    common.heading("Data", "Model", *(title for title, _, _ in SCORES.values()))
    for name in arguments.sets:
        for kind in arguments.models:
            seeds = range(arguments.seeds)
            if arguments.bf16:
                theirs, ours = (
                    [scores_of(trained(name, kind, seed, precision=precision), name) for seed in seeds]
                    for precision in ("fp32", "bf16")
                )
            else:
                theirs = [usual_scores(name, kind, seed) for seed in seeds]
                ours = [scores_of(trained(name, kind, seed), name) for seed in seeds]
            common.row(name, kind, *(comparison(score, theirs, ours) for score in SCORES))


if __name__ == "__main__":
    main()
