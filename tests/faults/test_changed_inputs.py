"""An input that is saved again costs a training nothing, and is refused in the middle of its reading."""

import contextlib
import functools
import os
import re
import shutil
import signal

import anndata
import numpy as np
import pytest

from support import commands, faults, formats, inputs, program, servers
from support.program import train

LONG = {"batch_key": "batch", "n_hidden": 8, "max_epochs": 400, "threads": 1, "report": False}


def reordered(adata):
    return adata[np.random.default_rng(0).permutation(adata.n_obs)].copy()


def as_h5ad(adata, folder):
    return [inputs.save(adata, folder / "data.h5ad")]


def as_moved_h5ad(adata, folder):
    """With the size and the date of the file that it replaces."""
    new = inputs.save(adata, folder / "new.h5ad")
    os.utime(new, ns=(10**18, 10**18))
    return [new.replace(folder / "data.h5ad")]


def as_zarr(adata, folder):
    adata.write_zarr(folder / "data.zarr")
    return [folder / "data.zarr"]


def as_second_input(adata, folder):
    if not (folder / "first.h5ad").exists():
        inputs.save(inputs.small_atlas(50), folder / "first.h5ad")
    return [folder / "first.h5ad", *as_h5ad(adata, folder)]


def as_packed(adata, folder):
    program.run("pack", *as_h5ad(adata, folder), "--out", folder / "data.pack", "--overwrite")
    return [folder / "data.pack"]


def as_10x_folder(adata, folder):
    shutil.rmtree(folder / "data", ignore_errors=True)
    formats.matrix_market(adata, folder / "data")
    adata.obs[["batch"]].sort_index().to_csv(folder / "obs.csv")
    return [folder / "data", f"--obs={folder / 'obs.csv'}"]


FORMS = [as_h5ad, as_moved_h5ad, as_zarr, as_second_input, as_packed, as_10x_folder]


@contextlib.contextmanager
def paused_in_training(job):
    job.wait_for("Epoch 1/")
    job.process.send_signal(signal.SIGSTOP)
    assert "Trained" not in job.log.read_text()
    yield
    job.process.send_signal(signal.SIGCONT)
    assert job.wait() == 0, job.errors.read_text()


@pytest.mark.parametrize("write", FORMS)
def test_a_training_outlives_its_input(write, adata, tmp_path):
    data = write(adata, tmp_path)
    expected = train(data, tmp_path / "expected", **LONG)
    with faults.training(data, tmp_path / "run", **LONG) as job, paused_in_training(job):
        write(reordered(adata), tmp_path)
    faults.assert_same_files(program.Run(tmp_path / "run"), expected)


def test_a_mapping_outlives_its_reference_and_its_query(adata, tmp_path):
    data = inputs.save(adata, tmp_path / "reference.h5ad")
    reference = train(data, tmp_path / "reference", batch_key="batch", preset="reference", max_epochs=2).path
    adata.obs["batch"] = "new"
    query = inputs.save(adata, tmp_path / "query.h5ad")
    options = {"reference_latent": reference, "labels_key": "cell_type", "max_epochs": 200, "threads": 1}
    expected = commands.map_query(reference, query, tmp_path / "expected", **options)
    words = ["map", reference, query, *program.flags(out=tmp_path / "run", **options)]
    with faults.running(words, tmp_path) as job, paused_in_training(job):
        shutil.rmtree(reference)
        query.unlink()
    faults.assert_same_files(program.Run(tmp_path / "run"), expected)


def test_a_streamed_file_that_is_written_over_leaves_a_checkpoint(tmp_path):
    source = program.simulate(tmp_path / "data.h5ad", cells=20_000, genes=50)
    for seed in [0, 1]:
        program.run("pack", source, f"--seed={seed}", "--out", tmp_path / f"{seed}.pack")
    data = shutil.copy(tmp_path / "0.pack", tmp_path / "data.pack")
    options = LONG | {"placement": "stream", "max_epochs": 30, "resume": True}
    with faults.training(data, tmp_path / "run", **options) as job:
        job.wait_for("Epoch 2/")
        shutil.copy(tmp_path / "1.pack", data)
        assert job.wait() == 2
    shutil.copy(tmp_path / "0.pack", data)
    run = train(data, tmp_path / "run", **options)
    assert int(re.search(r"Resuming after step ([\d,]+)", run.stdout)[1].replace(",", "")) > 100
    faults.assert_same_files(run, train(data, tmp_path / "expected", **options))


@pytest.mark.parametrize("write", FORMS)
def test_a_change_in_mid_read_is_refused(write, adata, tmp_path):
    with faults.held_in_mid_read("train", *write(adata, tmp_path), "--out", tmp_path / "run") as job:
        write(reordered(adata), tmp_path)
    assert (job.returncode, job.said.count("changed while it was read")) == (2, 1), job.said
    assert not (tmp_path / "run").exists()


@pytest.fixture(scope="module")
def model(small, tmp_path_factory):
    return train(small, tmp_path_factory.mktemp("model") / "run", max_steps=2, n_hidden=8).path


@pytest.mark.parametrize(
    "command", ["embed", "de", "map", "annotate", "pseudobulk", "pack", "genes", "inspect"]
)
def test_every_command_refuses_it(command, model, adata, tmp_path):
    words = {
        "embed": [model],
        "de": [model, "--groupby=cell_type"],
        "map": [model],
        "annotate": [model, "--labels-key=cell_type"],
        "pseudobulk": ["--groupby=cell_type"],
    }.get(command, [])
    out = [] if command == "inspect" else ["--out", tmp_path / "out"]
    with faults.held_in_mid_read(command, *words, *as_h5ad(adata, tmp_path), *out) as job:
        as_h5ad(reordered(adata), tmp_path)
    assert (job.returncode, job.said.count("data.h5ad changed while it was read")) == (2, 1), job.said
    assert os.listdir(tmp_path) == ["data.h5ad"]


def test_a_new_link_or_permission_is_no_change(adata, tmp_path):
    (data,) = as_h5ad(adata, tmp_path)
    with faults.held_in_mid_read("pack", data, "--out", tmp_path / "data.pack") as job:
        os.link(data, tmp_path / "staged.h5ad")
        data.chmod(0o444)
    assert job.returncode == 0, job.said


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified", None])
def test_the_same_for_an_address(validator, adata, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    first, second = (as_h5ad(each, tmp_path)[0].read_bytes() for each in [adata, reordered(adata)])
    assert len(first) == len(second)
    with servers.PlainServer(first, validator) as server:
        expected = train(server.url, tmp_path / "expected", **LONG)
        replace = functools.partial(setattr, server, "contents")
        with faults.training(server.url, tmp_path / "run", **LONG) as job, paused_in_training(job):
            replace(second)
        with faults.held_in_mid_read("pack", server.url, "--out", tmp_path / "data.pack") as refused:
            replace(first)
    faults.assert_same_files(program.Run(tmp_path / "run"), expected)
    assert list(anndata.read_h5ad(tmp_path / "run/latent.h5ad").obs_names) == list(adata.obs_names)
    assert (refused.returncode, refused.said.count("changed while it was read")) == (2, 1), refused.said
