"""Many files as one atlas, against the whole file and against anndata.concat."""

import gzip
import itertools

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from support import choosing, inputs, program
from support.choosing import assert_same_latent, chosen, refusal, train, write_parts
from support.inputs import save


def shuffled_genes(adata, seed):
    return adata[:, np.random.default_rng(seed).permutation(adata.n_vars)].copy()


def write_10x_folder(adata, folder):
    folder.mkdir()
    with gzip.open(folder / "matrix.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, adata.X.T.astype(int))
    names = adata.var_names
    pd.DataFrame({"id": names, "name": names, "type": "Gene Expression"}).to_csv(
        folder / "features.tsv.gz", sep="\t", header=False, index=False
    )
    adata.obs_names.to_series().to_csv(folder / "barcodes.tsv.gz", header=False, index=False)
    return folder


@pytest.mark.parametrize(("ranks", "placement"), [(1, "replicate"), (3, "replicate"), (2, "stream")])
def test_cutting_a_file_and_reordering_its_genes_changes_nothing(ranks, placement, adata, tmp_path):
    adata.obs["batch"] = adata.obs["batch"].cat.remove_unused_categories()
    adata = adata[np.argsort(adata.obs["cell_type"].cat.codes[::-1].to_numpy(), kind="stable")].copy()
    cuts = [0, 1, 130, 130, 420, 600]
    parts = [shuffled_genes(adata[a:b], a) if a else adata[a:b] for a, b in itertools.pairwise(cuts)]
    options = {"batch_key": "batch", "categorical_covariate_keys": "cell_type", "placement": placement}
    whole = train(save(adata, tmp_path / "whole.h5ad"), tmp_path / "whole", ranks, **options)
    cut = train(write_parts(parts, tmp_path), tmp_path / "cut", ranks, **options)
    assert_same_latent(cut, whole)
    pd.testing.assert_frame_equal(cut.adata.obs.drop(columns="source"), whole.adata.obs)
    assert cut.adata.obs["source"].value_counts(sort=False).to_dict() == {
        f"part{i}": len(part) for i, part in enumerate(parts)
    }
    assert cut.stdout.count("70 genes in common") == 1


@pytest.mark.parametrize("ranks", [1, 2])
def test_parts_may_each_have_another_format(ranks, adata, small, tmp_path):
    parts = [adata[:100].copy()] + [shuffled_genes(adata[i : i + 100], i) for i in range(100, 600, 100)]
    parts[1].X = parts[1].X.tocsc()
    parts[2].X = parts[2].X.toarray()
    paths = write_parts(parts[:4], tmp_path, compression="gzip")
    program.run("pack", paths[3], "--out", tmp_path / "part3.pack")
    parts[4].to_df().T.to_csv(tmp_path / "part4.csv")
    paths[3:] = [
        tmp_path / "part3.pack",
        tmp_path / "part4.csv",
        write_10x_folder(parts[5], tmp_path / "part5"),
    ]
    run = train(paths, tmp_path / "cut", ranks)
    assert_same_latent(run, train(small, tmp_path / "whole", ranks))
    assert list(run.adata.obs_names) == list(adata.obs_names)


@pytest.mark.parametrize("join", ["inner", "outer"])
def test_a_join_is_that_of_anndata(join, adata, tmp_path):
    parts = [adata[:250, :60], shuffled_genes(adata[250:, 5:], 0)]
    joined = anndata.concat(parts, join=join, label="source", keys=["part0", "part1"])
    run = train(write_parts(parts, tmp_path), tmp_path / "cut", join=join, batch_key="source")
    assert set(run.adata.var_names) == set(joined.var_names)
    whole = save(joined[:, run.adata.var_names].copy(), tmp_path / "whole.h5ad")
    assert_same_latent(run, train(whole, tmp_path / "whole", batch_key="source"))
    assert "55 genes in common, of 70" in run.stdout


def test_a_thousand_files_with_few_descriptors_and_one_barcode(adata, tmp_path):
    part = adata[:2].copy()
    contents = save(part, tmp_path / "part.h5ad").read_bytes()
    for i in range(1000):
        (tmp_path / f"sample{i}").mkdir()
        (tmp_path / f"sample{i}/counts.h5ad").write_bytes(contents)
    (tmp_path / "files.txt").write_text("".join(f"sample{i}/counts.h5ad\n" for i in range(1000)))
    limit = ["sh", "-c", 'ulimit -n 64 && exec "$@"', "-"]
    run = program.train(
        f"@{tmp_path}/files.txt", tmp_path / "run", prefix=limit, batch_key="source", **choosing.QUICK
    )
    assert list(run.adata.obs_names) == ["cell0", "cell1"] * 1000
    assert list(run.adata.obs["source"][::2]) == [f"sample{i}" for i in range(1000)]
    assert run.facts["total_counts"] == 1000 * part.X.sum()


def every_kind_of_column(n):
    rng = np.random.default_rng(0)
    holes = rng.random(n) < 0.2
    words = rng.choice(["T \u03b3\u03b4", "\u7d30\u80de", "na\u00efve", "", "=1+1", "NA"], n)
    columns = {
        kind: rng.integers(100, size=n).astype(kind)
        for kind in ["i1", "u1", "i2", "u4", "i8", "f2", "f4", "?"]
    }
    columns |= {
        kind: pd.Series(rng.integers(2, size=n)).astype(kind).mask(holes)
        for kind in ["Int8", "UInt32", "Int64", "boolean"]
    }
    columns |= {
        "huge": np.full(n, 2**64 - 2, "u8"),
        "real": np.where(holes, np.nan, rng.normal(size=n)),
        "text": words,
        "string": pd.Series(words, dtype="string").mask(holes),
        "gr\u00f6\u00dfe": pd.Categorical(pd.Series(words).mask(holes), categories=sorted(set(words))[::-1]),
        "stage": pd.Categorical(
            rng.choice(["late", "early", "mid"], n), ["early", "mid", "late"], ordered=True
        ),
        "numbered": pd.Categorical(rng.choice([10, 2, 33], n), [33, 2, 10]),
        "dosed": pd.Categorical(rng.choice([0.5, 2.0], n)),
        "flagged": pd.Categorical(holes),
        "many": pd.Categorical([f"c{i % 200}" for i in range(n)]),
    }
    return pd.DataFrame(columns).set_index(pd.Index([f"c\u00e9ll{i}" for i in range(n)], name="barcode"))


@pytest.mark.parametrize("way", ["whole", "cut", "packed", "chosen"])
def test_obs_survives(way, adata, tmp_path):
    adata.obs = every_kind_of_column(adata.n_obs)
    how = {"convert_strings_to_categoricals": False}
    path = save(adata, tmp_path / "whole.h5ad", **how)
    expected = anndata.read_h5ad(path)
    if way == "cut":
        path = write_parts([adata[:250], adata[250:]], tmp_path, **how)
    if way == "packed":
        program.run("pack", path, "--out", path := tmp_path / "whole.pack")
    options = {"cells": "stage > 'early'"} if way == "chosen" else {}
    if options:
        expected = expected[expected.obs["stage"] > "early"].copy()
    obs = train(path, tmp_path / "run", 2, **options).adata.obs
    pd.testing.assert_frame_equal(
        obs.drop(columns=["split", "source"], errors="ignore"), expected.obs, check_exact=True
    )


def test_columns_that_differ_between_files(adata, tmp_path):
    parts = [adata[:2].copy(), adata[2:4].copy()]
    first = {
        "n": np.array([1, 2], "i1"),
        "x": [1, 2],
        "only": [3, 4],
        "mixed": pd.Categorical(["b10", "b10"]),
        "source": [1, 1],
    }
    second = {"n": [300, 4], "x": [0.5, 1.5], "mixed": ["b9", "b10"], "flag": [True, False], "source": [2, 2]}
    for part, columns in zip(parts, [first, second], strict=True):
        part.obs = pd.DataFrame(columns, index=part.obs_names)
    obs, _, said = chosen(write_parts(parts, tmp_path), tmp_path, ranks=2)
    expected = {
        "n": [1, 2, 300, 4],
        "x": [1, 2, 0.5, 1.5],
        "only": pd.array([3, 4, None, None], "Int64"),
        "mixed": pd.Categorical(["b10", "b10", "b9", "b10"], ["b9", "b10"]),
        "source": [1, 1, 2, 2],
        "flag": pd.array([None, None, True, False], "boolean"),
        "source_file": pd.Categorical(["part0", "part0", "part1", "part1"]),
    }
    pd.testing.assert_frame_equal(obs, pd.DataFrame(expected, index=obs.index))
    assert '"source_file"' in said
    assert "missing for 2 of 4 cells, as in " + str(tmp_path / "part1") in refusal(
        write_parts(parts, tmp_path), tmp_path, batch_key="only"
    )


@pytest.mark.parametrize("both_in_columns", [False, True])
def test_symbols_and_ensembl_ids_name_the_column_that_matches(both_in_columns, adata, small, tmp_path):
    ids = [f"ENSG{i:011d}" for i in range(adata.n_vars)]
    first, second = adata[:300].copy(), adata[300:].copy()
    first.var["gene_ids"] = ids
    second.var_names = [str(i) for i in range(adata.n_vars)] if both_in_columns else ids
    if both_in_columns:
        second.var["feature_id"] = ids
    paths = write_parts([first, shuffled_genes(second, 0)], tmp_path)
    key = "gene_ids,feature_id" if both_in_columns else "gene_ids"
    for join in ["inner", "outer"]:
        assert f"70 would match: give --gene-key {key}." in refusal(paths, tmp_path, ranks=2, join=join)
    run = train(paths, tmp_path / "cut", gene_key=key)
    assert_same_latent(run, train(small, tmp_path / "whole"))
    assert list(run.adata.var_names) == ids


def test_repeated_gene_names_are_never_matched_by_position(adata, small, tmp_path):
    adata.var["id"] = adata.var_names
    adata.var_names = ["twin", "twin", *adata.var_names[2:]]
    paths = write_parts([adata[:300], adata[300:, [1, 0, *range(2, 70)]]], tmp_path)
    _, var, said = chosen(paths, tmp_path)
    assert list(var.index) == list(adata.var_names[2:])
    assert "they are left out: twin. --gene-key id has unique names" in said
    assert_same_latent(train(paths, tmp_path / "cut", gene_key="id"), train(small, tmp_path / "whole"))


def test_counts_in_raw_for_some_files_and_in_x_for_others(adata, small, tmp_path):
    normalised = adata[:300].copy()
    normalised.raw = normalised.copy()
    normalised.X = scipy.sparse.csr_matrix(normalised.X / normalised.X.sum(1) * 1e4).log1p()
    paths = write_parts([normalised, adata[300:]], tmp_path)
    run = train(paths, tmp_path / "cut", use_raw=True)
    assert_same_latent(run, train(small, tmp_path / "whole"))
    assert "1 input has no raw.X" in run.stdout
    assert "part0.h5ad: X looks log-normalised" in refusal(paths[::-1], tmp_path, ranks=2)


def test_inputs_that_cannot_be_joined(adata, small, tmp_path):
    (tmp_path / "link.h5ad").symlink_to(small)
    assert "link.h5ad is given twice" in refusal([small, tmp_path / "link.h5ad"], tmp_path)
    assert "gone.h5ad: no such file" in refusal([small, tmp_path / "gone.h5ad"], tmp_path, ranks=2)
    adata.var_names = adata.var_names.str.upper()
    other = save(adata, tmp_path / "other.h5ad")
    assert 'other.h5ad has names like "GENE0"' in refusal([small, other], tmp_path)
    assert 'var has no column "ids"' in refusal([small, other], tmp_path, gene_key="ids")


def test_ranks_on_two_nodes_choose_the_same_cells_and_genes(hosts, tmp_path):
    adata = inputs.small_atlas(900, 300)
    paths = write_parts([adata[i : i + 300] for i in range(0, 900, 300)], tmp_path)
    adata.obs[["dose"]].add_prefix("new_")[::-1].to_csv(tmp_path / "obs.csv")
    options = {
        "obs": tmp_path / "obs.csv",
        "cells": "new_dose > 1",
        "train_cells": "lane != 2",
        "min_genes": 100,
    }
    options |= {"n_top_genes": 50, "hvg_batch_key": "sick", "batch_key": "source,batch"}
    train(paths, tmp_path / "nodes", (2, 1), placement="shard", **options).assert_matches(
        train(paths, tmp_path / "one", **options)
    )
