"""An output has one writer, harms no input, and is whole or absent."""

import fcntl
import os
import shutil
import subprocess

import anndata
import numpy as np
import pytest

from support import commands, faults, formats, inputs, program
from support.program import train


@pytest.fixture(scope="module")
def model(small, tmp_path_factory):
    return train(small, tmp_path_factory.mktemp("model") / "run", max_steps=2, n_hidden=8).path


def one_file_commands(model):
    return {
        "embed": ["embed", model],
        "de": ["de", model, "--groupby=cell_type", "--n-samples-overall=50"],
        "pseudobulk": ["pseudobulk", "--groupby=cell_type"],
        "pack": ["pack"],
        "genes": ["genes", "--n-top-genes=20"],
    }


@pytest.mark.parametrize("command", one_file_commands(None))
def test_a_second_job_is_refused_and_the_first_is_unharmed(command, model, small, tmp_path):
    words = [*one_file_commands(model)[command], small, "--overwrite", "--out"]
    program.run(*words, tmp_path / "expected")
    with faults.held_in_mid_read(*words, tmp_path / "out") as job:
        assert f"in use by another job (process {job.pid} on " in program.refusal(*words, tmp_path / "out")
    assert job.returncode == 0, job.said
    if command in ["de", "genes"]:
        assert (tmp_path / "out").read_bytes() == (tmp_path / "expected").read_bytes()
    else:
        assert anndata.read_h5ad(tmp_path / "out").n_obs == anndata.read_h5ad(tmp_path / "expected").n_obs
    assert sorted(os.listdir(tmp_path)) == ["expected", "out"]


def test_the_locks_are_fcntl_s(small, tmp_path):
    (tmp_path / "run").mkdir()
    for lock, words in [
        ("run/.lock", ["train", small, "--out", tmp_path / "run"]),
        (".cells.h5ad.lock", ["simulate", "--out", tmp_path / "cells.h5ad"]),
    ]:
        with (tmp_path / lock).open("w") as file:
            fcntl.lockf(file, fcntl.LOCK_EX)
            assert "in use by another job" in program.refusal(*words)


def test_a_file_that_appears_meanwhile_is_not_replaced(small, tmp_path):
    with faults.held_in_mid_read("pack", small, "--out", tmp_path / "out") as job:
        (tmp_path / "out").write_text("another's")
    assert (job.returncode, (tmp_path / "out").read_text()) == (2, "another's")


@pytest.mark.parametrize("command", ["embed", "annotate"])
def test_ranks_with_folders_of_their_own_and_leftovers_there(command, model, small, tmp_path):
    options = ["--labels-key=cell_type", "--max-steps=2", "--threads=1"] if command == "annotate" else []
    name = "out/latent.h5ad" if options else "out"
    words = [command, model, small, *options, "--out=out"]
    for folder in ["expected", "0", "1"]:
        (tmp_path / folder).mkdir()
    program.run(*words, ranks=2, prefix=["env", "-C", str(tmp_path / "expected")])
    for rank in "01":
        whole = tmp_path / rank / name
        whole.parent.mkdir(exist_ok=True)
        for ending in [".partial", ".0123456789abcdef.partial"]:
            shutil.copy(tmp_path / "expected" / name, whole.with_name(f".{whole.name}{ending}"))
    wrapper = tmp_path / "in-own-folder"
    wrapper.write_text(f'#!/bin/sh\ncd "{tmp_path}/$PMIX_RANK" && exec "{program.BIN}/syncyte" "$@"\n')
    wrapper.chmod(0o755)
    program.run(*words, ranks=2, binary=wrapper)
    assert (tmp_path / "0" / name).read_bytes() == (tmp_path / "expected" / name).read_bytes()
    assert not list((tmp_path / "0").rglob(".*"))


def test_overwrite_spares_every_file_that_is_read(adata, model, tmp_path):
    data, other = (inputs.save(adata, tmp_path / name) for name in ["data.h5ad", "other.h5ad"])
    formats.matrix_market(adata, tmp_path / "10x")
    adata.write_zarr(tmp_path / "data.zarr")
    adata.obs[["lane"]].to_csv(tmp_path / "obs.csv")
    (tmp_path / "genes.txt").write_text("\n".join(adata.var_names[:40]))
    (tmp_path / "files.txt").write_text("data.h5ad\nother.h5ad\n")
    (tmp_path / "run.cfg").write_text("threads = 1\n")
    (tmp_path / "link").symlink_to(other)
    chunk = next(path for path in (tmp_path / "data.zarr/X/data").rglob("0") if path.is_file())
    manifest, genes = f"@{tmp_path}/files.txt", tmp_path / "genes.txt"
    cases = [
        *((["pack", tmp_path / "10x"], member) for member in (tmp_path / "10x").iterdir()),
        (["pack", tmp_path / "data.zarr"], chunk),
        (["genes", data, "--obs", tmp_path / "obs.csv"], tmp_path / "obs.csv"),
        *(
            (["genes", data, f"--{kind}", genes], genes)
            for kind in ["gene-list", "exclude-genes", "include-genes"]
        ),
        (["embed", model, data, "--normalized", "--gene-list", genes], genes),
        (["pseudobulk", manifest, "--groupby=batch"], tmp_path / "files.txt"),
        (["de", model, manifest, "--groupby=batch"], other),
        (["pack", tmp_path / "link"], other),
        (["pack", data, "--config", tmp_path / "run.cfg"], tmp_path / "run.cfg"),
        (["simulate", "--config", tmp_path / "run.cfg"], tmp_path / "run.cfg"),
    ]
    for words, victim in cases:
        before = victim.read_bytes()
        said = program.run(*words, "--out", victim, "--overwrite", status=2).stderr
        assert "is the input, which is never written to" in said, words
        assert victim.read_bytes() == before, words


def test_and_so_does_a_run(model, small, tmp_path):
    run = shutil.copytree(model, tmp_path / "run")
    (tmp_path / "files.txt").write_text("run/latent.h5ad\n")
    for words in [
        ["train", small, "--obs", run / "latent.h5ad"],
        ["map", model, small, "--reference-latent", run, "--labels-key=cell_type"],
        ["train", small, "--init-from", run],
    ]:
        assert "is the input" in program.refusal(*words, "--out", run, "--overwrite"), words
    shutil.copy(small, run / "latent.h5ad")
    assert "is the input" in program.refusal("train", f"@{tmp_path}/files.txt", "--out", run, "--overwrite")
    assert (run / "latent.h5ad").read_bytes() == small.read_bytes()


@pytest.mark.parametrize("command", ["embed", "pseudobulk", "pack", "simulate", "train"])
def test_a_disk_that_really_fills_up(command, model, adata, tmp_path):
    adata.obs["notes"] = [f"{i} {'long ' * 60}" for i in range(adata.n_obs)]
    data = inputs.save(adata, tmp_path / "data.h5ad", convert_strings_to_categoricals=False)
    words = {
        "simulate": ["simulate", "--cells=4000", "--genes=10"],
        "train": ["train", data, "--max-steps=1", "--n-hidden=4", "--report=false"],
        "pseudobulk": ["pseudobulk", data, "--groupby=notes"],
    }.get(command) or [*one_file_commands(model)[command], data]
    program.run(*words, "--out", tmp_path / "whole")
    size = int(subprocess.run(["du", "-sk", tmp_path / "whole"], capture_output=True).stdout.split()[0])
    (tmp_path / "disk").mkdir()
    messages = []
    for kilobytes in np.linspace(8, size - 8, 9).astype(int):
        prefix = faults.with_tmpfs(tmp_path / "disk", f"{kilobytes}k")
        prefix += [
            "sh",
            "-c",
            '"$@"; status=$?; echo "status $status, left [$(ls -A "$0")]"',
            str(tmp_path / "disk"),
        ]
        result = program.run(*words, "--out", tmp_path / "disk/out", prefix=prefix)
        assert result.stdout.endswith(
            ("status 1, left []\n", "status 2, left []\n", "status 1, left [out]\n")
        )
        assert result.stderr.count("\n") == 1, result.stderr
        messages.append(result.stderr)
    assert all("No space left" in message or "Make room" in message for message in messages), messages
    assert any("No space left" in message for message in messages)


@pytest.mark.parametrize(
    ("command", "name", "truth"),
    [
        ("pseudobulk", "sums.csv", "an h5ad file"),
        ("embed", "latent.zarr", "an h5ad file"),
        ("pack", "atlas.h5ad", "a packed file"),
        ("de", "genes.XLSX", "plain text"),
        ("genes", "genes.csv.gz", "plain text"),
        ("pseudobulk", "sums.h5ad", None),
        ("de", "genes.v2", None),
    ],
)
def test_a_name_that_promises_another_format(command, name, truth, model, small, tmp_path):
    said = program.run(*one_file_commands(model)[command], small, "--out", tmp_path / name).stderr
    assert (f"{name} will not be what its name says, but {truth}" in said) == (truth is not None)
    assert ("its name says" in said) == (truth is not None)


@pytest.mark.parametrize("log", ["| head -n 1", "> /dev/full", ">&-"])
def test_a_run_outlives_its_log(log, small, tmp_path):
    prefix = ["bash", "-c", f'set -o pipefail; "$@" {log}', "-"]
    options = {"max_epochs": 100, "n_hidden": 8, "threads": 1}
    faults.assert_same_files(
        train(small, tmp_path / "run", prefix=prefix, **options), train(small, tmp_path / "usual", **options)
    )


@pytest.mark.parametrize("words", [["inspect", "--json"], ["inspect"], ["doctor"], ["--version"]])
def test_a_result_that_cannot_be_printed_is_an_error(words, small, tmp_path):
    prefix = ["env", "-C", str(tmp_path), "sh", "-c", 'exec "$@" > /dev/full', "-"]
    assert "No space left" in program.refusal(*words, small, prefix=prefix, status=1)


def test_many_columns_cost_no_more_than_their_size(adata, model, tmp_path):
    sizes = []
    for n in [150, 1500]:
        wide = adata[:50].copy()
        wide.obs = wide.obs[[]].join(wide.obs[["age"] * n].set_axis([f"score_{i}" for i in range(n)], axis=1))
        out = tmp_path / f"{n}.h5ad"
        assert commands.embed(model, inputs.save(wide, tmp_path / "wide.h5ad"), out).obs.equals(wide.obs)
        sizes.append(out.stat().st_size)
    assert sizes[1] < 10 * sizes[0]
