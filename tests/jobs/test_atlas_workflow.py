import subprocess
import sys

import anndata
import numpy as np
import pandas as pd

from support import inputs, program


def test_the_worked_job_labels_a_held_out_donor_and_resumes(tmp_path):
    adata = inputs.small_atlas(n_cells=1200, n_genes=150)
    truth = adata.obs["cell_type"].cat.rename_categories(['it\'s "T"', "B, naive", "$(x)", "a\\b"])
    adata.obs["label"] = truth.where(np.arange(1200) % 3 == 0)
    out = tmp_path / "out"
    options = program.flags(
        out=out,
        donor_key="batch",
        labels_key="label",
        held_out="batch == 'c'",
        n_top_genes=100,
        least_cells=50,
        training_options="--max-epochs 15",
        program=program.BIN / "syncyte",
    )
    words = [
        sys.executable,
        program.ROOT / "jobs/atlas_workflow.py",
        inputs.save(adata, tmp_path / "data.h5ad"),
        *options,
    ]
    first = subprocess.run(words, capture_output=True, text=True, check=False)
    assert first.returncode == 0, first.stdout + first.stderr

    predicted = program.Run(out / "scanvi").adata.obs["predicted_label"]
    assert list(predicted.index) == list(adata.obs_names[adata.obs["batch"] != "c"])
    for number, label in enumerate(truth.cat.categories):
        assert list(program.Run(out / f"classes/{number}").adata.obs_names) == list(
            predicted.index[predicted == label]
        )
    query = program.Run(out / "query").adata.obs
    assert set(query["batch"]) == {"c"}
    for column in ["predicted_label", "transferred_label"]:
        assert np.mean(query[column].astype(str) == truth[query.index].astype(str)) > 0.9
    assert set(pd.read_csv(out / "markers.csv")["group1"]) == set(truth)
    assert anndata.read_h5ad(out / "pseudobulk.h5ad").X.sum() == adata[predicted.index].X.sum()

    again = subprocess.run(words, capture_output=True, text=True, check=True)
    assert again.stdout.count("nothing to resume") == 7
