"""Many models on one copy of the counts are those that would be trained alone."""

import numpy as np
import pandas as pd
import pytest

import syncyte
from support import commands, inputs, program

QUICK = {"batch_key": "batch", "threads": 1, "report": False}


def sweep(data, out, **options):
    run = program.train(data, out, **QUICK | options)
    run.table = pd.read_csv(out / "runs.csv", index_col="run", keep_default_na=False)
    return run


def assert_same(folder, alone):
    run = program.Run(folder)
    assert (folder / "model.h5").read_bytes() == (alone.path / "model.h5").read_bytes()
    np.testing.assert_array_equal(run.latent, alone.latent)
    pd.testing.assert_frame_equal(run.adata.obs, alone.adata.obs)
    pd.testing.assert_frame_equal(run.adata.var, alone.adata.var)
    assert run.facts["identity"] == alone.facts["identity"]


def test_each_combination_is_an_ordinary_run(small, tmp_path):
    common = {"cells": "lane != 33", "n_top_genes": 40, "max_epochs": 2}
    runs = sweep(small, tmp_path / "runs", ranks=2, sweep=("n-latent=3,5", "seed=0,1"), report=True, **common)
    assert list(runs.table.index) == [f"n-latent={n}_seed={seed}" for n in (3, 5) for seed in (0, 1)]
    assert sorted(path.name for path in runs.path.iterdir()) == [*runs.table.index, "runs.csv"]
    assert runs.stdout.count("Loaded") == 1
    assert runs.stdout.count("Finished") == 4
    for name, row in runs.table.iloc[[0, 3]].iterrows():
        alone = program.train(
            small, tmp_path / name, n_latent=row["n_latent"], seed=row["seed"], **QUICK, **common
        )
        assert_same(runs.path / name, alone)
        assert row["elbo_validation"] == alone.history["elbo_validation"].iloc[-1]
        assert (runs.path / name / "report.html").exists()


def test_groups_of_ranks_and_other_genes(small, tmp_path):
    runs = sweep(small, tmp_path / "runs", ranks=3, ranks_per_model=2, sweep="n_top_genes=20,70")
    for n in (20, 70):
        alone = program.train(small, tmp_path / str(n), ranks=2, n_top_genes=n, **QUICK)
        assert_same(runs.path / f"n-top-genes={n}", alone)


def test_parts_have_their_own_genes_and_join_back(adata, tmp_path):
    names = {"type 0": "T/NK's", "type 1": "t_nk_s", "type 2": "=B\\", "type 3": None}
    adata.obs["class"] = pd.Categorical(adata.obs["cell_type"].astype(object).map(names))
    data = inputs.save(adata, tmp_path / "data.h5ad")
    options = {"n_top_genes": 30, "min_cells": 5, "min_genes": 15, "max_epochs": 2}
    runs = sweep(data, tmp_path / "runs", ranks=2, split_by="class", **options)
    assert list(runs.table.index) == ["_B_", "T_NK_s", "t_nk_s_2"]
    assert "no value in column" in runs.stderr
    parts = syncyte.Runs(runs.path)
    assert list(parts.table["part"]) == ["=B\\", "T/NK's", "t_nk_s"]
    assert len({tuple(run.adata.var_names) for run in parts.values()}) == 3
    for name, run in parts.items():
        assert set(run.obs["class"]) == {parts.table["part"][name]}
        cells = run.summary["options"]["cells"]
        assert_same(run.path, program.train(data, tmp_path / name, cells=cells, **QUICK, **options))

    clusters = [commands.cluster(run, tmp_path / f"c{name}", umap=False) for name, run in parts.items()]
    syncyte.export(data, tmp_path / "all.h5ad", obs=[each.path for each in clusters])
    joined = syncyte.Embedding(tmp_path / "all.h5ad").obs["leiden"].dropna().astype(str)
    expected = pd.concat([each.adata.obs["leiden"].astype(str) for each in clusters])
    assert joined.to_dict() == expected.to_dict()


def test_one_that_fails_does_not_stop_the_others(adata, tmp_path):
    adata.obs["class"] = ["lone", *["many"] * 599]
    data = inputs.save(adata, tmp_path / "data.h5ad")
    runs = sweep(data, tmp_path / "runs", ranks=2, split_by="class", max_epochs=1, status=1)
    assert runs.table["status"].to_dict() == {"lone": "failed", "many": "finished"}
    assert "at least 2 cells" in runs.table["error"]["lone"]
    assert runs.stderr.count("syncyte: error: 1 of the 2 models failed") == 1
    assert list(syncyte.Runs(runs.path)) == ["many"]


def test_resume_goes_on_with_those_unfinished(small, tmp_path):
    options = {"sweep": "max-epochs=1,1000000", "n_hidden": 8}
    stopped = sweep(small, tmp_path / "runs", ranks=2, max_time="1s", status=75, **options)
    assert list(stopped.table["status"]) == ["finished", "unfinished"]
    assert "--resume" in program.refusal("train", small, *program.flags(out=stopped.path, **QUICK, **options))
    finished = stopped.path / "max-epochs=1/model.h5"
    written = finished.stat().st_mtime_ns
    checkpoint = stopped.path / "max-epochs=1000000/checkpoint.h5"
    saved = checkpoint.stat().st_mtime_ns
    again = sweep(small, stopped.path, ranks=2, resume=True, max_time="1s", status=75, **options)
    assert list(again.table["status"]) == ["finished", "unfinished"]
    assert finished.stat().st_mtime_ns == written
    assert checkpoint.stat().st_mtime_ns > saved


def test_across_nodes(hosts, small, tmp_path):
    runs = sweep(small, tmp_path / "runs", ranks=(1, 1), sweep="seed=1,2", max_epochs=1)
    assert_same(runs.path / "seed=2", program.train(small, tmp_path / "alone", seed=2, max_epochs=1, **QUICK))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sweep": "n-latent"}, "n-latent=10,30"),
        ({"sweep": "n-latnet=3"}, 'Did you mean "n-latent"'),
        ({"sweep": "layer=a,b"}, "cannot vary"),
        ({"sweep": "n-latent=3,3"}, "twice"),
        ({"sweep": "n-latent=3,0"}, "--n-latent is 0"),
        ({"sweep": "n-latent=3,4", "n_latent": 3}, "also in --sweep"),
        ({"sweep": "labels-key=cell_type,absent"}, '"absent"'),
        ({"split_by": "absent"}, "--split-by"),
        ({"split_by": "batch", "placement": "stream"}, "--placement"),
        ({"split_by": "batch", "ranks_per_model": 2}, "--ranks-per-model"),
        ({"ranks_per_model": 1}, "--sweep"),
    ],
)
def test_refusals(options, words, small, tmp_path):
    assert words in program.refusal("train", small, *program.flags(out=tmp_path / "runs", **options))
    assert not (tmp_path / "runs").exists()
