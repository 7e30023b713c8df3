"""How well map's novelty finds a cell type that is left out of the reference."""

import argparse
import json

import anndata
import numpy as np
from sklearn.metrics import roc_auc_score

from bench import common, model_sets
from support import commands, inputs, program

# Each set's query, and the groups of types that are left out in turn. The score was chosen on all but
# the last.
CASES = {
    "pbmc": (
        "batch in ['10x Chromium (v2)']",
        [["B cell"], ["CD14+ monocyte", "CD16+ monocyte", "Dendritic cell"], ["Plasmacytoid dendritic cell"]],
    ),
    "aml": (
        "batch in ['BM1', 'BM2', 'BM3', 'AML556-D0', 'AML328-D0', 'AML475-D0']",
        [["earlyEry", "lateEry"], ["Plasma"], ["T", "CTL", "NK"], ["B", "ProB"]],
    ),
    "cite": (
        "batch in ['inhouse']",
        [["B cells"], ["CD14+ monocytes", "CD16+ monocytes", "Dendritic cells"], ["NK cells"]],
    ),
    "lines": ("batch in ['sc_celseq2_5cl_p3', 'sc_dropseq']", [["A549"], ["H1975"], ["H838"], ["HCC827"]]),
    "sorted": ("batch == 'odd'", [["CD19+ B"], ["CD34+"], ["CD56+ NK"], ["CD14+ Monocyte"]]),
}


def data_of(name):
    """`sorted` has one batch, so its cells are dealt into two."""
    if name != "sorted":
        return model_sets.data(name)
    adata = anndata.read_h5ad(model_sets.data(name))
    adata.obs["batch"] = np.where(np.arange(adata.n_obs) % 2, "odd", "even")
    return inputs.save(adata, common.WORK / "sorted-halves.h5ad")


def mapped(name, number):
    """The cells of the query, mapped onto the other cells less those types."""
    query, groups = CASES[name]
    data, reference = data_of(name), common.WORK / f"reference-{name}-{number}"
    if not reference.exists():
        cells = f"not ({query}) and cell_type not in {json.dumps(['unknown', *groups[number]])}"
        program.train(data, reference, batch_key="batch", preset="reference", cells=cells, report=False)
    options = {"reference_latent": reference, "labels_key": "cell_type", "report": False, "overwrite": True}
    cells = f"{query} and cell_type != 'unknown'"
    return commands.map_query(
        reference, data, common.WORK / f"query-{name}-{number}", cells=cells, **options
    ).adata.obs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=CASES, default=list(CASES))
    scores = []
    names = parser.parse_args().sets
    common.heading("Data", "Left out", "AUROC of novelty", "Of uncertainty", "Median novelty: new", "Others")
    for name in names:
        for number, group in enumerate(CASES[name][1]):
            obs = mapped(name, number)
            is_new = obs["cell_type"].isin(group)
            areas = [roc_auc_score(is_new, obs[key]) for key in ("novelty", "uncertainty")]
            scores.append([*areas, obs["novelty"][is_new].median(), obs["novelty"][~is_new].median()])
            common.row(name, ", ".join(group), *(f"{score:.2f}" for score in scores[-1]))
    common.row("Mean", "", *(f"{score:.3f}" for score in np.mean(scores, axis=0)))


if __name__ == "__main__":
    main()
