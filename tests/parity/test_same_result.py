"""The short form of tests/bench/same_result.py: one seed, and fewer epochs."""

import anndata
import pytest

from support import inputs, peer, program

OPTIONS = {"batch_key": "batch", "n_layers": 2, "dispersion": "gene-batch"}


@pytest.mark.parametrize("source", [pytest.param("ding2020_pbmc.h5ad", marks=pytest.mark.slow), "simulated"])
def test_elbo_and_accuracy_are_scvi_tools(source, tmp_path):
    simulated = source == "simulated"
    data = (
        program.simulate(tmp_path / "data.h5ad", cells=5000, genes=500) if simulated else inputs.real(source)
    )
    adata = anndata.read_h5ad(data)
    run = program.train(data, tmp_path / "run", max_epochs=15, **OPTIONS)
    model = peer.train(peer.new_model(adata.copy(), **OPTIONS), max_epochs=15)
    ours, theirs = peer.scores(peer.load(run, adata)), peer.scores(model)
    assert ours["elbo"] == pytest.approx(theirs["elbo"], rel=0.005)
    assert ours["accuracy"] > theirs["accuracy"] - 0.02
    for column in ["elbo_train", "reconstruction_loss_train", "train_loss"]:
        assert run.history[column].iloc[-1] == pytest.approx(model.history[column].iloc[-1, 0], rel=0.005)
    assert list(run.history["kl_weight"]) == pytest.approx(list(model.history["kl_weight"].iloc[:, 0]))
