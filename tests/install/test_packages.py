"""The pip and conda packages, each built from a copy of the checkout that is then taken away."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from install.installs import VERSION, bare_environment, call, check_commands, check_torch_engine
from support import inputs, program

PYTHON_COMMANDS = """
import sys, anndata, syncyte
adata = anndata.read_h5ad(sys.argv[1])
run = syncyte.train(adata, batch_key="batch", max_epochs=2, preset="reference", ranks=2, quiet=True)
assert run.summary["ranks"] == 2
assert abs(syncyte.embed(run, adata, quiet=True).latent - run.latent).max() < 1e-4
labelled = syncyte.annotate(run, adata, labels_key="cell_type", max_epochs=1, quiet=True)
assert syncyte.map(labelled, adata[:99], max_epochs=1, quiet=True).obs["predicted_label"].count() == 99
assert len(syncyte.de(run, adata, groupby="sick", n_samples_overall=200, quiet=True)) == 2 * adata.n_vars
print(syncyte.__version__, syncyte._locate.find_program(), syncyte.__file__, sep="\\n")
"""


def check_python(prefix, folder):
    """Gives the paths of the program and of the package that were used."""
    data = inputs.save(inputs.small_atlas(), folder / "python.h5ad")
    said = call(prefix / "bin/python", "-c", PYTHON_COMMANDS, data, env=bare_environment(folder), cwd=folder)
    version, found, package = said.splitlines()
    assert version == VERSION
    return found, package


def check_package(prefix, folder):
    check_commands(prefix, folder / "work")
    check_torch_engine(prefix, folder)
    found, package = check_python(prefix, folder)
    assert found == str(prefix / "bin/syncyte")
    assert package.startswith(str(prefix))
    assert os.path.exists(package.replace("__init__.py", "py.typed"))
    assert (prefix / "share/zsh/site-functions/_syncyte").exists()
    assert str(program.ROOT) not in call("ldd", prefix / "bin/syncyte", prefix / "lib/libsyncyte_torch.so")


@pytest.fixture
def clone(tmp_path):
    """A repository of the working tree's files."""
    folder = tmp_path / "clone"
    for name in call(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=program.ROOT
    ).split("\0"):
        if (program.ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(program.ROOT / name, folder / name)
    for words in (["init"], ["add", "--all"], ["commit", "--no-gpg-sign", "--message=Copy"]):
        call("git", "-c", "user.name=test", "-c", "user.email=", *words, cwd=folder)
    return folder


@pytest.fixture
def installer():
    """The one that jobs/setup.sh uses."""
    names = ("micromamba", "mamba", "conda", program.ROOT / ".deps/micromamba/bin/micromamba")
    return next(filter(None, map(shutil.which, names)))


def create(installer, prefix, *words):
    env = {"MAMBA_ROOT_PREFIX": str(program.ROOT / ".deps/cache")} | os.environ
    call(
        installer,
        "create",
        "--yes",
        "--prefix",
        prefix,
        "--override-channels",
        *words,
        "--channel=conda-forge",
        env=env,
    )


def test_an_editable_install_runs_the_checkouts_build(tmp_path):
    prefix = tmp_path / "env"
    call(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", prefix)
    # With no compiler to be had, nothing can have been compiled.
    env = bare_environment(tmp_path) | {"CC": "false", "CXX": "false"}
    pip = [prefix / "bin/python", "-m", "pip", "install", "--no-index", "--no-build-isolation", "--no-deps"]
    call(*pip, "--editable", program.ROOT, env=env)
    found, package = check_python(prefix, tmp_path)
    assert found == str((program.ROOT / "build/bin/syncyte").resolve())
    assert package == str(program.ROOT / "src/python/syncyte/__init__.py")


@pytest.mark.slow
def test_pip_installs_from_a_git_url(clone, installer, tmp_path):
    prefix = tmp_path / "env"
    (tmp_path / "packages.txt").write_text(call(clone / "jobs/setup.sh", "list"))
    create(installer, prefix, "--file", tmp_path / "packages.txt", "python=3.12", "pip")
    call(installer, "run", "--prefix", prefix, "pip", "install", f"git+{clone.as_uri()}")
    shutil.rmtree(clone)
    check_package(prefix, tmp_path)


@pytest.mark.slow
def test_pip_says_in_one_line_what_a_plain_environment_lacks(clone, tmp_path):
    call(sys.executable, "-m", "venv", tmp_path / "env")
    words = [tmp_path / "env/bin/pip", "install", "--no-deps", f"git+{clone.as_uri()}"]
    result = subprocess.run(
        words,
        env=os.environ | bare_environment(tmp_path) | {"HOME": os.environ["HOME"]},
        capture_output=True,
        text=True,
    )
    assert result.stderr.count("CMake Error") == 1
    assert re.search(
        r"cannot be compiled here, without .*(MPI|compiler).*containers/wheel/build.sh", result.stderr
    )


@pytest.mark.slow
def test_the_wheel_works_beside_pips_scvi_tools(tmp_path):
    prefix = tmp_path / "bare env"
    call(program.ROOT / "containers/wheel/build.sh", tmp_path / "dist")
    call(sys.executable, "-m", "venv", prefix)
    call(
        prefix / "bin/python",
        "-m",
        "pip",
        "install",
        "--no-compile",
        *tmp_path.glob("dist/*.whl"),
        "scvi-tools",
        "h5py",
        "torch==2.10.*",  # Pyro 1.9.2, and so scvi-tools, cannot be imported beside 2.16
    )
    (bundle,) = prefix.glob("lib/*/site-packages/syncyte/_bundle")
    loaded = call("ldd", *(path for path in bundle.glob("lib*/*") if path.is_file()), bundle / "bin/prterun")
    assert str(program.ROOT) not in loaded
    assert "torch" not in loaded
    check_commands(prefix, tmp_path / "work")
    assert check_python(prefix, tmp_path)[0] == str(bundle / "bin/syncyte")

    # The folder in which the libraries were built is hidden, as it would be on another machine.
    hiding = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"']
    script = [
        program.ROOT / "tests/support/pipelines.py",
        tmp_path / "python.h5ad",
        tmp_path,
        2,
        "several_devices",
    ]
    words = [
        *hiding,
        program.ROOT / ".deps/build",
        prefix / "bin/python",
        "-m",
        "syncyte.accelerate",
        *script,
    ]
    assert "2 ranks on 1 node" in call(*words, env=bare_environment(tmp_path), cwd=tmp_path)


@pytest.mark.slow
def test_the_conda_package_installs(clone, installer, tmp_path):
    call(clone / "containers/conda/build.sh", tmp_path / "channel", "--no-build-id")
    shutil.rmtree(clone)
    shutil.rmtree(tmp_path / "channel/bld", ignore_errors=True)
    create(installer, tmp_path / "env", "--channel", (tmp_path / "channel").as_uri(), "syncyte")
    check_package(tmp_path / "env", tmp_path)
    assert not list(tmp_path.glob("env/conda-meta/*cuda*"))
