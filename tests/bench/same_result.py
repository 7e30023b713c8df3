"""The models of scvi-tools and of syncyte at K = 1 on real data, all scored by scvi-tools."""

import argparse

import anndata
import pandas as pd

from bench import common
from support import peer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=common.REAL_SETS)
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()

    common.heading("Data", "Trained by", "ELBO", "Accuracy", "Mixing")
    for name in arguments.sets:
        adata = anndata.read_h5ad(common.real(name))
        scores = {"scvi-tools": [], "syncyte": []}
        for seed in range(arguments.seeds):
            model = peer.new_model(adata.copy(), seed, **common.REAL_MODEL)
            scores["scvi-tools"].append(peer.scores(peer.train(model, max_epochs=arguments.epochs)))
            run = common.train(common.real(name), max_epochs=arguments.epochs, seed=seed, **common.REAL_MODEL)
            scores["syncyte"].append(peer.scores(peer.load(run, adata)))
        for trainer, rows in scores.items():
            table = pd.DataFrame(rows)
            cells = [
                "{} ({} to {})".format(*(f"{x:.{digits}f}" for x in table[score].agg(["mean", "min", "max"])))
                for score, digits in [("elbo", 1), ("accuracy", 3), ("mixing", 2)]
            ]
            common.row(name, trainer, *cells)


if __name__ == "__main__":
    main()
