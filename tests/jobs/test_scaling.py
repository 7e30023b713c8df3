"""jobs/scaling, and its cost model."""

import os
import subprocess

import matplotlib.image
import pandas as pd
import pytest

from scaling_study import cost_model
from scaling_study.runs import Layout, Point
from support import program


def study(data, out, *options, prefix=(), env=None):
    words = [
        *prefix,
        program.ROOT / "jobs/scaling",
        "--out",
        out,
        "--steps=10",
        *options,
        "--",
        data,
        "--n_hidden",
        "32",
    ]
    return subprocess.run(words, env=os.environ | (env or {}), capture_output=True, text=True, timeout=200)


@pytest.mark.slow
def test_series_on_two_hosts_are_measured_and_projected(hosts, small, tmp_path):
    result = study(small, tmp_path, "--layouts", "1x1,2x1", "--hosts=n1,n2", prefix=[program.HOSTS, "2"])
    assert result.returncode == 0, result.stderr
    table = pd.read_csv(tmp_path / "scaling.csv")
    measured, projected = (table[table["kind"] == kind] for kind in ["measured", "projected"])
    assert measured[["series", "nodes", "blocks_per_step"]].to_numpy().tolist() == [
        ["strong", 1, 2],
        ["strong", 2, 2],
        ["weak", 1, 1],
        ["weak", 2, 2],
    ]
    assert list(measured["network_seconds"] > 0) == [False, True, False, True]
    assert measured["model_error"].notna().all()
    assert projected["nodes"].max() == 64
    assert matplotlib.image.imread(tmp_path / "scaling.png").std() > 0
    assert "--overwrite" in study(small, tmp_path, "--layouts", "1x1").stderr


def test_a_layout_that_the_launcher_does_not_give_is_refused(small, tmp_path):
    # A stand-in that starts as many ranks as it is asked for.
    (tmp_path / "srun").write_text(
        f'#!/bin/bash\nunset SLURM_JOB_ID\nexec "{program.BIN}/mpirun" -np "${{3#--ntasks=}}" "${{@:6}}"\n'
    )
    (tmp_path / "srun").chmod(0o755)
    env = {"SLURM_JOB_ID": "1", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = study(small, tmp_path / "out", "--layouts", "1x2", "2x1", "--series", "weak", env=env)
    assert result.returncode == 2
    assert "The run on 2x1 got 2 ranks on 1 nodes" in result.stderr
    assert list(pd.read_csv(tmp_path / "out/scaling.csv")["ranks_per_node"]) == [2]


def test_the_cost_model_recovers_known_costs():
    def point(nodes, blocks, size):
        network = {1: 0, 2: 2 * 20e-6 + size * 1e-9, 4: 4 * 20e-6 + 1.5 * size * 1e-9}[nodes]
        return Point(
            "weak", Layout(nodes, 2), blocks, 100 * blocks, 3e-3 * blocks / nodes / 2, 1e-4, network, 0, size
        )

    model = cost_model.fit([point(1, 8, 3e6), point(2, 8, 3e6)], [point(2, 4, 5e5)])
    assert model.predict(point(2, 8, 3e6), Layout(4, 2), 16).step_seconds == pytest.approx(
        point(4, 16, 3e6).step_seconds
    )
    assert (model.latency_seconds, model.byte_seconds) == pytest.approx((20e-6, 1e-9))
