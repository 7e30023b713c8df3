"""What is probably wrong with the data is said by every command that reads the counts."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scanpy
import scipy.sparse

from support import formats, inputs, program


@pytest.fixture(scope="module")
def doubtful(tmp_path_factory):
    """Batch b is normalised, in the middle of neither the file nor its first values. Five cells are empty."""
    folder = tmp_path_factory.mktemp("doubtful")
    adata = inputs.small_atlas(1500)
    adata.var_names = [
        "".join(np.random.default_rng(i).choice(list("ACGT"), 16)) for i in range(adata.n_vars)
    ]
    adata.obs["batch"] = pd.Categorical(["a"] * 1300 + ["b"] * 200)
    values = adata.X.toarray()
    values[1300:] = scanpy.pp.log1p(
        scanpy.pp.normalize_total(adata[1300:].copy(), target_sum=1e4, copy=True), copy=True
    ).X.toarray()
    values[10:15] = 0
    adata.X = scipy.sparse.csr_matrix(values)
    data = inputs.save(adata, folder / "data.h5ad")
    return data, program.train(data, folder / "model", batch_key="batch", max_steps=1, report=False)


@pytest.mark.parametrize(
    "command", ["train", "inspect", "pack", "genes", "pseudobulk", "embed", "de", "annotate", "map"]
)
def test_every_command_warns(command, doubtful, tmp_path):
    data, model = doubtful
    words = {
        "train": [data, "--max-steps=1", "--batch-key=batch"],
        "inspect": [data, "--batch-key=batch"],
        "pack": [data, "--batch-key=batch"],
        "genes": [data, "--n-top-genes=9", "--span=1"],
        "pseudobulk": [data, "--groupby=batch"],
        "embed": [model.path, data],
        "de": [model.path, data, "--groupby=sick", "--n-samples-overall=9"],
        "annotate": [model.path, data, "--labels-key=cell_type", "--max-steps=1"],
        "map": [model.path, data, "--max-steps=1"],
    }[command]
    out = [] if command == "inspect" else ["--out", tmp_path / "out"]
    result = program.run(command, *words, *out, ranks=2 if command in ("pack", "embed") else 1)
    assert "5 cells have no counts" in result.stdout + result.stderr
    assert "its genes have the names of cells" in result.stderr
    assert "of the cells hold fractions, and the others whole counts" in result.stderr
    assert 'their "batch" includes b.' in result.stderr or 'the first is "cell1300"' in result.stderr


def test_counts_that_are_all_of_a_kind_get_no_warning(adata, tmp_path):
    for scale in [1, 0.9371]:
        adata.X = adata.X * scale
        data = inputs.save(adata, tmp_path / "data.h5ad")
        assert program.run("pack", data, "--overwrite", "--out", tmp_path / "out").stderr == ""


def numbered(adata, path, has_symbols):
    adata = adata.copy()
    adata.var = pd.DataFrame(
        {"symbol": adata.var_names} if has_symbols else {}, index=range(adata.n_vars)
    ).rename(index=str)
    return inputs.save(adata, path)


def test_numbered_genes_are_not_matched_by_position(adata, tmp_path):
    def pack(second, has_symbols, *options, status=0):
        paths = [
            numbered(part, tmp_path / f"{i}.h5ad", has_symbols)
            for i, part in enumerate([adata[:300], second])
        ]
        return program.run("pack", *paths, *options, "--overwrite", "--out", tmp_path / "out", status=status)

    one_less = adata[300:, np.arange(70) != 68]
    assert "Give --gene-key symbol." in pack(one_less, True, status=2).stderr
    assert "69 genes in common" in pack(one_less, True, "--gene-key=symbol").stdout
    assert "Give --gene-key symbol." in pack(adata[300:, ::-1], True, status=2).stderr
    assert "Name the genes in all inputs" in pack(one_less, False, status=2).stderr
    assert "the same genes in the same order" in pack(adata[300:], False).stderr


def test_text_that_some_cells_lack_is_written_in_an_old_encoding(adata, tmp_path):
    """anndata before 0.11, and R's readers, refuse a nullable string array."""
    parts = [adata[:300, :60].copy(), adata[300:].copy()]
    parts[0].obs["note"] = [f"note {i}" for i in range(300)]
    parts[0].var["id"] = [f"id {i}" for i in range(60)]
    paths = [formats.h5ad_07(part, tmp_path / f"{i}.h5ad") for i, part in enumerate(parts)]
    pd.DataFrame({"tag": [None, *adata.obs_names[1:]]}, adata.obs_names).to_csv(tmp_path / "obs.csv")
    program.run("pack", *paths, "--join=outer", "--obs", tmp_path / "obs.csv", "--out", tmp_path / "pack")
    with h5py.File(tmp_path / "pack") as file:
        encodings = set()
        file.visititems(lambda name, node: encodings.add(node.attrs.get("encoding-type")))
        obs, var = (anndata.io.read_elem(file[name]) for name in ["obs", "var"])
    assert "nullable-string-array" not in encodings
    for column, expected in [
        (obs["note"], parts[0].obs["note"]),
        (var["id"], parts[0].var["id"]),
        (obs["tag"], adata.obs_names.to_series()[1:]),
    ]:
        assert column.dropna().astype(str).to_dict() == expected.to_dict()
