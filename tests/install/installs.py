"""What the tests of every kind of install share."""

import os
import subprocess

import anndata
import numpy as np
import pandas as pd

from support import inputs, program

CMAKE = program.ROOT / ".deps/build/bin/cmake"
VERSION = (program.ROOT / "src/core/version.hpp").read_text().split('"')[1]


def call(*words, env=None, cwd=None, timeout=3000):
    """The output of a command that must succeed."""
    result = subprocess.run(
        [str(word) for word in words],
        env=os.environ if env is None else env,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0, f"{result.stdout[-4000:]}\n{result.stderr[-4000:]}"
    return result.stdout


def bare_environment(home):
    """Nothing is activated, and a sanitized build keeps its settings."""
    sanitizer = {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "")}
    return {"PATH": "/usr/bin:/bin", "HOME": str(home), "OMP_NUM_THREADS": "1"} | sanitizer


def check_commands(prefix, folder):
    """Six commands, on two ranks, give what the checkout's program gives on one."""
    folder.mkdir()
    data = inputs.save(inputs.small_atlas(), folder / "data.h5ad")
    training = ["--max-epochs=2", "--blocks-per-step=2"]
    for name, words in {
        "ours": [program.BIN / "syncyte"],
        "installed": [prefix / "bin/syncyte-mpirun", "-np", 2, prefix / "bin/syncyte"],
    }.items():
        (folder / name).mkdir()
        for arguments in (
            ["train", data, "--batch-key=batch", "--preset=reference", *training, "--out=run"],
            ["embed", "run", data, "--out=embedded.h5ad"],
            ["annotate", "run", data, "--labels-key=cell_type", *training, "--out=labelled"],
            ["map", "labelled", data, "--batch-key=lane", *training, "--out=mapped"],
            ["de", "run", data, "--groupby=sick", "--n-samples-overall=200", "--out=de.csv"],
            ["atlas", data, "--batch-key=batch", "--min-genes=5", *training, "--out=study"],
        ):
            call(*words, *arguments, "--threads=1", env=bare_environment(folder), cwd=folder / name)

    def both(read, path):
        return read(folder / "installed" / path), read(folder / "ours" / path)

    assert program.Run(folder / "installed/run").facts["ranks"] == 2
    runs = [f"{name}/latent.h5ad" for name in ("run", "labelled", "mapped", "study/model")]
    for path in (*runs, "embedded.h5ad"):
        installed, ours = both(anndata.read_h5ad, path)
        key = "X_scVI" if "X_scVI" in ours.obsm else "X_scANVI"
        np.testing.assert_allclose(installed.obsm[key], ours.obsm[key], atol=1e-3, err_msg=path)
    # The models differ by rounding, which can move a cell across the threshold for doublets.
    installed, ours = both(anndata.read_h5ad, "study/atlas.h5ad")
    assert len(installed.obs_names.symmetric_difference(ours.obs_names)) < 0.02 * ours.n_obs
    assert "leiden" in installed.obs
    assert (folder / "installed/study/report.html").exists()
    installed, ours = (table.set_index(["comparison", "gene"]) for table in both(pd.read_csv, "de.csv"))
    np.testing.assert_allclose(installed["scale1"].sort_index(), ours["scale1"].sort_index(), rtol=1e-3)


def check_torch_engine(prefix, folder):
    data = inputs.save(inputs.small_atlas(), folder / "torch.h5ad")
    arguments = ["train", data, "--engine=torch", "--max-epochs=1", "--threads=1", "--out", folder / "torch"]
    call(prefix / "bin/syncyte", *arguments, env=bare_environment(folder))
    assert program.Run(folder / "torch").facts["engine"] == "torch"
