"""Whole scripts, with the one line."""

import os
import subprocess
import sys

import numpy as np
import pytest

from support import inputs, peer, program

PIPELINES = program.ROOT / "tests/support/pipelines.py"


def accelerate(*words, overlays=(), **how):
    path = [program.ROOT / "src/python", *(program.ROOT / ".deps" / name for name in overlays)]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    words = [sys.executable, "-m", "syncyte.accelerate", *words]
    return subprocess.run(words, env=env, capture_output=True, text=True, **how)


@pytest.mark.parametrize(
    ("overlays", "version", "more"),
    [
        (["newest"], "1.5.3", []),
        pytest.param(["scib"], "1.4.2", ["scib_scvi", "scib_scanvi"], marks=pytest.mark.slow),
        pytest.param(["newest", "scib"], "1.5.3", ["scib_scvi", "scib_scanvi"], marks=pytest.mark.slow),
    ],
)
def test_pipelines(overlays, version, more, tmp_path):
    adata = inputs.small_atlas()
    adata.obs["batch"] = adata.obs["batch"].cat.remove_unused_categories()
    names = ["scdownstream", "openpipelines", "seurat", "several_devices", *more]
    data = inputs.save(adata, tmp_path / "data.h5ad")
    result = accelerate(PIPELINES, data, tmp_path, "20", *names, overlays=overlays, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "trains in scvi-tools" not in result.stderr
    assert "2 ranks on 1 node" in result.stdout
    assert (tmp_path / "starts").read_text() == f"{version}\n"
    for name in names:
        assert peer.neighbour_scores(np.load(tmp_path / f"{name}.npy"), adata.obs)["accuracy"] > 0.95, name


def test_a_script_runs_as_it_would_alone(tmp_path):
    (tmp_path / "beside.py").write_text("")
    (tmp_path / "script.py").write_text(
        "import sys, beside\nprint(__name__, sys.argv[1:], 'torch' in sys.modules)\nsys.exit(3)"
    )
    result = accelerate("--schedule", "fast", tmp_path / "script.py", "--schedule", "x", "-m")
    assert (result.returncode, result.stdout) == (3, "__main__ ['--schedule', 'x', '-m'] False\n")
