import numpy as np
import pytest
import scvi
from sklearn.neighbors import NearestNeighbors

from support import commands, inputs, peer, program

MODELS = {
    "scvi": {"batch_key": "batch", "n_layers": 2, "encode_covariates": True, "dispersion": "gene-batch"},
    "preset": {
        "batch_key": "batch",
        "categorical_covariate_keys": ["lane"],
        "n_layers": 2,
        **inputs.REFERENCE,
    },
}


def cells(of_query):
    """The query is a batch of its own, with a third of its genes tripled, and a lane that is new."""
    adata = inputs.small_atlas(n_cells=900)
    adata = adata[(np.arange(900) >= 600) == of_query].copy()
    adata.obs["batch"] = adata.obs["batch"].astype(str)
    if of_query:
        adata.obs["batch"] = "aa"
        adata.obs["lane"] = adata.obs["lane"].replace(33, 5)
        adata.X = adata.X.multiply(np.where(np.arange(70) % 3, 1, 3).astype("f4")).tocsr()
    return adata


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A folder with the data and three references."""
    folder = tmp_path_factory.mktemp("map")
    data = inputs.save(cells(False), folder / "reference.h5ad")
    inputs.save(cells(True), folder / "query.h5ad")
    for name, options in MODELS.items():
        program.train(data, folder / name, max_epochs=30, n_hidden=48, **options)
    commands.annotate(folder / "scvi", data, folder / "scanvi", labels_key="cell_type", max_epochs=20)
    return folder


def moved(before, after):
    """For each tensor that changed, the columns that did. New columns are compared with `before`'s draw."""
    changes = {
        name: (after[name] - before[name]).abs() > 1e-5 for name in before if "num_batches" not in name
    }
    return {
        name: np.flatnonzero(c.any(0)).tolist() if c.ndim == 2 else True
        for name, c in changes.items()
        if c.any()
    }


@pytest.mark.parametrize(("name", "kind"), [("scvi", scvi.model.SCVI), ("scanvi", scvi.model.SCANVI)])
def test_the_weights_that_move_are_scvi_tools(name, kind, world, tmp_path):
    query = cells(True)
    query.obs["cell_type"] = query.obs["cell_type"].astype(str).where(np.arange(300) % 2 == 0, "Unknown")
    data = inputs.save(query, tmp_path / "query.h5ad")
    start = commands.map_query(world / name, data, tmp_path / "start", max_steps=1, lr=1e-12)
    run = commands.map_query(world / name, data, tmp_path / "run", max_epochs=5, weight_decay=0)
    theirs = kind.load_query_data(query.copy(), str(world / name))
    before = {
        key: value.clone() for key, value in theirs.module.state_dict().items() if key != "pyro_param_store"
    }
    peer.train(theirs, max_epochs=5, plan_kwargs={"weight_decay": 0})
    assert moved(peer.state(start), peer.state(run)) == moved(before, theirs.module.state_dict())

    model = kind.load(run.path, query, accelerator="cpu")
    np.testing.assert_allclose(
        run.adata.obsm["X_scANVI" if name == "scanvi" else "X_scVI"],
        model.get_latent_representation(),
        atol=1e-4,
    )
    if name == "scanvi":
        assert list(run.adata.obs["predicted_label"]) == list(model.predict())
        assert "150 cells have a label" in run.stdout


def test_reference_cells_keep_their_coordinates_and_the_query_moves(world, tmp_path):
    run = commands.map_query(
        world / "preset", world / "query.h5ad", tmp_path / "run", max_epochs=20, weight_decay=1e-3, lr=0.02
    )
    assert run.history["elbo_train"].iloc[-3:].mean() < run.history["elbo_train"].iloc[0] - 0.5
    reference = program.Run(world / "preset").latent
    np.testing.assert_array_equal(
        commands.embed(run, world / "reference.h5ad", tmp_path / "again.h5ad").obsm["X_scVI"], reference
    )
    # The new batch's column comes before the lanes', where scvi-tools expects it when it loads the model.
    np.testing.assert_allclose(peer.load(run, cells(False)).get_latent_representation(), reference, atol=1e-4)
    np.testing.assert_allclose(peer.load(run, cells(True)).get_latent_representation(), run.latent, atol=1e-4)

    shared = commands.map_query(
        world / "preset",
        world / "query.h5ad",
        tmp_path / "shared",
        max_epochs=20,
        train_shared_categories=True,
    )
    assert "shares 2 categories" in shared.stderr
    unmoved = (
        np.abs(peer.load(shared, cells(False)).get_latent_representation() - reference).max(axis=1) < 1e-4
    )
    assert list(unmoved) == list(cells(False).obs["lane"] == 33)


def test_a_reference_that_does_not_encode_covariates_says_so(world, tmp_path):
    plain = program.train(world / "reference.h5ad", tmp_path / "plain", max_epochs=2, batch_key="batch")
    run = commands.map_query(plain, world / "query.h5ad", tmp_path / "run", max_epochs=2)
    assert "cannot move the latent" in run.stderr
    assert "--preset reference" in run.stderr
    np.testing.assert_array_equal(
        run.latent, commands.embed(plain, world / "query.h5ad", tmp_path / "e.h5ad").obsm["X_scVI"]
    )


def test_labels_are_transferred_by_weighted_neighbours_on_any_ranks(world, tmp_path):
    query = cells(True)
    truth = query.obs.pop("cell_type")
    data = inputs.save(query, tmp_path / "query.h5ad")
    options = {
        "reference_latent": world / "scanvi",
        "n_neighbors": 200,
        "max_epochs": 3,
        "blocks_per_step": 2,
    }
    run = commands.map_query(world / "scanvi", data, tmp_path / "run", **options)
    assert "all its cells are unlabelled" in run.stdout
    obs, reference = run.adata.obs, program.Run(world / "scanvi").adata
    assert np.mean(obs["predicted_label"] == truth) > 0.9

    distances, neighbours = (
        NearestNeighbors(n_neighbors=200)
        .fit(reference.obsm["X_scANVI"])
        .kneighbors(run.adata.obsm["X_scANVI"])
    )
    weights = np.exp(-distances / (2 / distances.std(axis=1, keepdims=True)) ** 2)
    codes = reference.obs["cell_type"].cat.codes.to_numpy()[neighbours]
    votes = np.stack([(weights * (codes == code)).sum(1) / weights.sum(1) for code in range(4)], axis=1)
    assert list(obs["transferred_label"].cat.codes) == list(votes.argmax(1))
    np.testing.assert_allclose(obs["uncertainty"], 1 - votes.max(1), atol=1e-4)

    other = commands.map_query(world / "scanvi", data, tmp_path / "ranks", 3, **options).adata
    np.testing.assert_allclose(other.obsm["X_scANVI"], run.adata.obsm["X_scANVI"], atol=1e-4)
    assert other.obs["transferred_label"].equals(obs["transferred_label"])


def test_bad_references_get_one_message(world, tmp_path):
    query = [world / "query.h5ad", "--out", tmp_path / "out"]
    cases = {
        "needs --labels-key": [world / "scvi", *query, "--reference-latent", world / "scvi"],
        "obsm/X_scANVI": [world / "scanvi", *query, "--reference-latent", world / "scvi"],
        "a single class": [
            world / "scvi",
            *query,
            "--reference-latent",
            world / "scvi",
            "--labels-key",
            "species",
        ],
        'no column "donor"': [world / "scvi", *query, "--batch-key", "donor"],
        "Give one for each": [world / "preset", *query, "--categorical-covariate-keys", "lane,sick"],
    }
    for words, arguments in cases.items():
        assert words in program.refusal("map", *arguments)
    assert not list(tmp_path.iterdir())
