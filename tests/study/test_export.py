"""`export` against anndata.concat, read back by the programs that it is for."""

import json
import subprocess

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy

from support import commands, inputs, program
from support.choosing import write_parts

READERS = {".h5ad": anndata.read_h5ad, ".zarr": anndata.read_zarr, ".h5": scanpy.read_10x_h5}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Two inputs whose genes differ, a run on some of their cells in another order, and the result."""
    folder = tmp_path_factory.mktemp("export")
    adata = inputs.small_atlas()
    adata.obs["maybe"] = pd.array([True, None, False] * 200, "boolean")
    adata.obs["note"] = [f"=na\u00efve, {i}" for i in range(600)]
    adata.strings_to_categoricals()
    parts = [adata[:250, 5:].copy(), adata[250:, ::-1].copy()]
    expected = anndata.concat(parts)[np.arange(600) % 5 > 0].copy()
    rng = np.random.default_rng(0)
    expected.obs["leiden"] = pd.Categorical(rng.choice(["0", "1", "2"], 480, p=[0.8, 0.19, 0.01]))
    expected.obsm = {"X_scVI": rng.random((480, 4), np.float32), "X_umap": rng.random((480, 2), np.float32)}
    (folder / "run").mkdir()
    run = anndata.AnnData(obs=expected.obs[["leiden"]], obsm=dict(expected.obsm))
    run[rng.permutation(480)].copy().write_h5ad(folder / "run/latent.h5ad")
    return write_parts(parts, folder), {"obs": folder / "run", "listed_only": True}, expected


def assert_same_counts(found, expected):
    assert list(found.obs_names) == list(expected.obs_names)
    assert sorted(found.var_names) == sorted(expected.var_names)
    assert (found[:, expected.var_names].X != expected.X).nnz == 0


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("a.h5ad", {}),
        ("a.h5ad", {"compress": True, "ranks": 3}),
        ("a.zarr", {"ranks": 2}),
        ("a.zarr", {"compress": False}),
    ],
)
def test_anndata_reads_every_count_column_and_embedding(name, how, study, tmp_path):
    files, options, expected = study
    out = commands.export(files, tmp_path / name, **options, **how)
    found = READERS[out.suffix](out)
    assert_same_counts(found, expected)
    assert found.X.has_canonical_format
    pd.testing.assert_frame_equal(found.obs[list(expected.obs)], expected.obs, check_categorical=False)
    for key, array in expected.obsm.items():
        np.testing.assert_array_equal(found.obsm[key], array)
    assert len(found.uns["syncyte"]["data_identity"]) == 16
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_10x_file_has_its_columns_beside_it(study, tmp_path):
    files, options, expected = study
    assert_same_counts(
        scanpy.read_10x_h5(commands.export(files, tmp_path / "a.h5", ranks=2, **options)), expected
    )
    cells = pd.read_csv(tmp_path / "a.cells.csv", index_col=0, dtype={"leiden": str})
    assert list(cells.index) == list(expected.obs_names)
    assert list(cells["leiden"]) == list(expected.obs["leiden"])
    assert list(cells["note"]) == list("'" + expected.obs["note"])
    np.testing.assert_array_equal(cells[["X_umap_1", "X_umap_2"]].astype("f4"), expected.obsm["X_umap"])


@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr", "a.h5"])
def test_many_chunks_come_back_from_a_packed_file(name, tmp_path):
    data = program.simulate(tmp_path / "in.h5ad", cells=5000, genes=600, nonzeros_per_cell=250)
    program.run("pack", data, "--out", tmp_path / "in.pack")
    out = commands.export(tmp_path / "in.pack", tmp_path / name, compress=True)
    assert_same_counts(READERS[out.suffix](out), anndata.read_h5ad(data))
    assert_same_counts(
        anndata.read_h5ad(commands.export(out, tmp_path / "again.h5ad")), anndata.read_h5ad(data)
    )


def test_a_cell_that_the_run_lacks_has_no_place(study, tmp_path):
    files, options, _ = study
    found = anndata.read_h5ad(commands.export(files, tmp_path / "a.h5ad", obs=options["obs"]))
    assert (
        list(np.isnan(found.obsm["X_umap"][:, 0]))
        == list(found.obs["leiden"].isna())
        == list(np.arange(600) % 5 == 0)
    )


def test_a_stratified_sample_has_every_group_in_proportion(study, tmp_path):
    files, options, expected = study
    options = options | {"sample": 50, "stratify": "leiden"}
    first, again, other = (
        anndata.read_h5ad(commands.export(files, tmp_path / f"{i}.h5ad", ranks=ranks, seed=seed, **options))
        for i, (ranks, seed) in enumerate([(1, 0), (2, 0), (1, 1)])
    )
    assert list(first.obs_names) == list(again.obs_names) != list(other.obs_names)
    assert_same_counts(first, expected[expected.obs_names.isin(first.obs_names)])
    sizes = expected.obs["leiden"].value_counts()
    assert first.n_obs == 50
    assert (abs(first.obs["leiden"].value_counts() - (1 + 47 * (sizes - 1) / 477)) < 1).all()


def test_nothing_is_lost_to_a_store(adata, small, tmp_path):
    def refusal(data, name, **options):
        return program.refusal("export", data, *program.flags(out=tmp_path / name, **options))

    store = commands.export(small, tmp_path / "a.zarr")
    assert "--overwrite" in refusal(small, "a.zarr")
    assert "is the input" in refusal(store, "a.zarr", overwrite=True)
    assert anndata.read_zarr(commands.export(small, store, sample=10, overwrite=True)).n_obs == 10
    (tmp_path / "notes.zarr").mkdir()
    assert "not a zarr store" in refusal(small, "notes.zarr", overwrite=True)
    assert "names no format" in refusal(small, "a.rds")
    adata.X.data[-1] = 0.5
    adata.obs[".."] = 1
    odd = inputs.save(adata, tmp_path / "odd.h5ad")
    assert "whole counts" in refusal(odd, "a.h5")
    assert 'called ".."' in refusal(odd, "b.zarr")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.zarr", "notes.zarr", "odd.h5ad"]


def tool(folder, program_name):
    path = program.ROOT / ".deps" / folder / "bin" / program_name
    if not path.exists():
        pytest.skip(f"{program_name} is absent; jobs/setup.sh viewers installs it")
    return path


SEURAT = """
suppressMessages(library(Seurat))
cells <- read.csv("a.cells.csv", row.names = 1)
atlas <- CreateSeuratObject(Read10X_h5("a.h5"), meta.data = cells)
places <- as.matrix(cells[c("X_umap_1", "X_umap_2")])
atlas[["umap"]] <- CreateDimReducObject(places, key = "umap_", assay = "RNA")
counts <- LayerData(atlas, "counts")
write.csv(cbind(atlas[[]]["leiden"], Embeddings(atlas, "umap"), t(as.matrix(counts))), "seen.csv")
"""


@pytest.mark.slow
def test_seurat_opens_it(study, tmp_path):
    files, options, expected = study
    commands.export(files, tmp_path / "a.h5", **options)
    (tmp_path / "open.R").write_text(SEURAT)
    subprocess.run([tool("seurat", "Rscript"), "open.R"], cwd=tmp_path, check=True)
    seen = pd.read_csv(tmp_path / "seen.csv", index_col=0, dtype={"leiden": str})
    np.testing.assert_array_equal(seen.loc[expected.obs_names, expected.var_names], expected.X.toarray())
    assert list(seen["leiden"]) == list(expected.obs["leiden"])
    np.testing.assert_allclose(seen[["umap_1", "umap_2"]], expected.obsm["X_umap"], rtol=1e-6)


CELLXGENE = """
import json, sys
from server.app.app import Server
from server.common.config.app_config import AppConfig
from server.common.fbs.matrix import decode_matrix_fbs

config = AppConfig()
config.update_server_config(single_dataset__datapath=sys.argv[1], app__flask_secret_key="test")
config.update_dataset_config(user_annotations__enable=False)
config.complete_config()
client = Server(config).app.test_client()
def get(path):
    response = client.get("/api/v0.2/" + path, headers={"Accept": "application/octet-stream"})
    return decode_matrix_fbs(response.data)
schema = client.get("/api/v0.2/schema").json["schema"]
gene = get(f"data/var?var:{schema['annotations']['var']['index']}=gene7")
# As its page does, a column at a time. It cannot show pandas' nullable booleans, whoever wrote them.
names = [column["name"] for column in schema["annotations"]["obs"]["columns"] if column["name"] != "maybe"]
columns = {name: get(f"annotations/obs?annotation-name={name}")[name] for name in names}
layout = get("layout/obs?layout-name=umap")
print(json.dumps([list(columns["leiden"]), gene.iloc[:, 0].tolist(), layout.shape]))
"""


@pytest.mark.slow
def test_cellxgene_serves_it(study, tmp_path):
    files, options, expected = study
    words = [
        tool("cellxgene", "python"),
        "-c",
        CELLXGENE,
        commands.export(files, tmp_path / "a.h5ad", compress=True, **options),
    ]
    labels, counts, shape = json.loads(subprocess.check_output(words, text=True).splitlines()[-1])
    assert (labels, shape) == (list(expected.obs["leiden"]), [480, 2])
    assert counts == list(expected.to_df()["gene7"])
