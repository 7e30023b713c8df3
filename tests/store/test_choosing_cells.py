"""Choosing cells, against pandas' query and against training on a file cut by anndata."""

import random

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy

from support import inputs, program
from support.choosing import assert_same_latent, chosen, refusal, train, write_parts
from support.inputs import save

CONDITIONS = [
    "sick",
    "sick == False",
    "batch == 'a'",
    'batch != "b"',
    "cell_type in ['type 0', 'type 3']",
    "lane not in (2, 33)",
    "lane == [2, 10]",
    "-0.5 < age <= 1e-1",
    "age * 2 + dose ** 2 > size / 4 - 1",
    "lane % 4 == 2",
    "lane // 3 >= 3",
    "`percent mito` <= 0.1",
    "`percent mito`.between(0.05, 0.25)",
    "holes != 1",
    "holes.isna()",
    "nullable != 1",
    "nullable.isin([0, 2])",
    "maybe",
    "stage >= 'mid'",
    "tissue != 'eye'",
    "tissue.notna()",
    "cell_type.str.endswith('1')",
    "index.str.contains('11|22')",
]


def random_query(rng, depth):
    if depth == 0:
        return rng.choice(CONDITIONS)
    left, right = random_query(rng, depth - 1), random_query(rng, rng.randrange(depth))
    form = rng.choice(
        ["{} and {}", "{} or {}", "{} & {}", "{} | {}", "~({}) and ({})", "not ({}) or {}", "({}) & ({})"]
    )
    return form.format(left, right)


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    adata = inputs.small_atlas()
    rng = np.random.default_rng(1)
    adata.obs["percent mito"] = rng.choice([0.05, 0.1, 0.2, 0.3], 600).astype("f4")
    adata.obs["holes"] = rng.choice([0, 1, np.nan], 600)
    adata.obs["nullable"] = pd.array(rng.choice([0, 1, 2, None], 600), "Int64")
    adata.obs["maybe"] = pd.array(rng.choice([True, False, None], 600), "boolean")
    adata.obs["stage"] = pd.Categorical(
        rng.choice(["early", "mid", "late"], 600), ["early", "mid", "late"], True
    )
    adata.obs["tissue"] = pd.Categorical(rng.choice(["eye", "brain", None], 600))
    return save(adata, tmp_path_factory.mktemp("varied") / "varied.h5ad")


def test_queries_read_as_in_pandas(varied, tmp_path):
    obs = anndata.read_h5ad(varied).obs
    rng = random.Random(0)
    for query in CONDITIONS + [random_query(rng, 3) for _ in range(15)]:
        expected = obs.query(query, engine="python")
        if expected.empty:
            assert "holds for none" in refusal(varied, tmp_path, cells=query)
        else:
            assert list(chosen(varied, tmp_path, cells=query)[0].index) == list(expected.index), query


@pytest.mark.parametrize(
    ("packed", "placement"), [(False, "replicate"), (True, "replicate"), (True, "stream")]
)
def test_choosing_is_the_same_as_cutting_the_file(packed, placement, adata, small, tmp_path):
    cut = adata[adata.obs.eval("batch != 'a' and age > -1")].copy()
    scanpy.pp.filter_cells(cut, min_genes=25)
    scanpy.pp.filter_cells(cut, min_counts=50)
    assert 100 < cut.n_obs < 300
    options = {"batch_key": "batch", "gene_mask": "chosen", "placement": placement}
    expected = train(save(cut, tmp_path / "cut.h5ad"), tmp_path / "cut", 2, **options)
    if packed:
        program.run("pack", small, "--out", small := tmp_path / "small.pack")
    run = train(
        small, tmp_path / "run", 2, cells="batch != 'a' and age > -1", min_genes=25, min_counts=50, **options
    )
    assert_same_latent(run, expected)
    pd.testing.assert_frame_equal(run.adata.obs, expected.adata.obs.drop(columns=["n_genes", "n_counts"]))


@pytest.mark.parametrize("placement", ["replicate", "stream"])
def test_other_cells_are_embedded_and_leave_no_trace(placement, adata, small, tmp_path):
    held_out = (adata.obs["lane"] == 2).to_numpy()
    options = {"train_cells": "lane != 2", "placement": placement, "n_top_genes": 40}
    run = train(small, tmp_path / "run", 2, **options)
    np.testing.assert_array_equal(run.adata.obs["split"] == "unused", held_out)
    adata.X.data[np.repeat(held_out, np.diff(adata.X.indptr))] += 7
    other = train(save(adata, tmp_path / "other.h5ad"), tmp_path / "other", 2, **options)
    np.testing.assert_array_equal(other.latent[~held_out], run.latent[~held_out])
    assert (other.latent[held_out] != run.latent[held_out]).any(axis=1).all()


def test_a_batch_key_of_several_columns(adata, tmp_path):
    joined = (
        adata.obs["batch"].astype(str)
        + "_"
        + adata.obs["lane"].astype(str)
        + "_"
        + adata.obs["sick"].astype(str)
    )
    adata.obs["joined"] = pd.Categorical(joined)
    adata.obs["left"] = np.where(adata.obs["sick"], "a_b", "a")
    adata.obs["right"] = np.where(adata.obs["sick"], "c", "b_c")
    path = save(adata, tmp_path / "data.h5ad")
    run = train(path, tmp_path / "run", 2, batch_key="batch,lane,sick")
    assert_same_latent(run, train(path, tmp_path / "expected", 2, batch_key="joined"))
    assert list(run.adata.obs["batch,lane,sick"]) == list(joined)
    assert train(path, tmp_path / "clash", batch_key="left,right").adata.obs["left,right"].nunique() == 2


def test_a_table_joins_by_name_and_the_others_keep_their_values(adata, small, tmp_path):
    table = pd.DataFrame({"label": adata.obs["cell_type"].astype(str) + "\u00e9", "lane": 7, "n": range(600)})
    table = pd.concat([table[100:].sample(frac=1, random_state=0), table[:1].rename({"cell0": "stranger"})])
    table.to_csv(tmp_path / "obs.csv")
    obs, _, said = chosen(small, tmp_path, ranks=3, obs=tmp_path / "obs.csv")
    expected = table.reindex(adata.obs_names)
    pd.testing.assert_series_equal(obs["label"], expected["label"].astype("category"))
    pd.testing.assert_series_equal(obs["n"], expected["n"].astype("Int64"))
    pd.testing.assert_series_equal(obs["lane"], expected["lane"].fillna(adata.obs["lane"]).astype(int))
    assert "lists 500 of the 600 cells" in said


@pytest.mark.parametrize("way", ["files", "packed", "one file"])
def test_an_earlier_run_chooses_cells_though_barcodes_repeat(way, adata, tmp_path):
    adata.obs_names = [f"cell{i % 300}" for i in range(600)]
    data = (
        save(adata, tmp_path / "one.h5ad")
        if way == "one file"
        else write_parts([adata[:300], adata[300:]], tmp_path)
    )
    if way == "packed":
        program.run("pack", *data, "--out", data := tmp_path / "both.pack")
    first = train(data, tmp_path / "first", **({} if way == "one file" else {"cells": "age > -1"}))
    obs, _, _ = chosen(data, tmp_path, ranks=2, obs=first.path / "latent.h5ad", cells="split == 'validation'")
    assert list(obs["age"]) == list(first.adata.obs.query("split == 'validation'")["age"])


def test_a_row_of_units_is_pointed_out(adata, small, tmp_path):
    pd.concat([pd.DataFrame({"age": ["years"]}), adata.obs[["age"]]]).to_csv(tmp_path / "obs.csv")
    assert (
        'column "age" is taken as text, since "years"' in chosen(small, tmp_path, obs=tmp_path / "obs.csv")[2]
    )


def test_a_table_that_cannot_be_matched(adata, small, tmp_path):
    table = tmp_path / "obs.csv"
    adata.obs[["lane"]].rename(index=str.upper).to_csv(table)
    assert 'its first name is "CELL0", and the data\'s is "cell0"' in refusal(
        small, tmp_path, ranks=2, obs=table
    )
    adata.obs[["lane"]].iloc[[0, 1, 1]].to_csv(table)
    assert '"cell1" is there twice' in refusal(small, tmp_path, obs=table)
    adata.obs[["lane"]][:5].to_csv(table)
    twins = write_parts([adata[:5], adata[:5]], tmp_path)
    assert 'a column "source" that names its input, such as "part0"' in refusal(
        twins, tmp_path, ranks=2, obs=table
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cells": "cell_type == 'typ 1'"}, 'has no category "typ 1". Did you mean "type 1"'),
        ({"cells": "batch == a"}, "text needs quotes"),
        ({"cells": "sick == 'True'"}, "compares text with a number or with True"),
        ({"train_cells": "lane = 2"}, '--train-cells, at "= 2": Write == to compare'),
        ({"train_cells": "index == 'cell3'"}, "at least 2 cells"),
        ({"min_genes": 71}, "--min-genes 71 keeps none of the 600 cells"),
        ({"batch_key": "batch,lame"}, 'Did you mean "lane"'),
    ],
)
def test_choices_that_cannot_be_met(options, words, small, tmp_path):
    assert words in refusal(small, tmp_path, ranks=2, **options)
