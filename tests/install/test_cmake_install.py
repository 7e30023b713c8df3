"""`cmake --install`, moved afterwards."""

import subprocess

import numpy as np
import pytest

from install import released_api
from install.installs import CMAKE, VERSION, bare_environment, call, check_commands, check_torch_engine
from support import program

BUILD = program.BIN.parent


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    call(CMAKE, "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved away")


def build_against(prefix, source, folder):
    if "-fsanitize" in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip("a user's program is built without this build's sanitizer")
    options = ["--toolchain", program.ROOT / "jobs/deps/toolchain.cmake"]
    call(CMAKE, "-S", source, "-B", folder, "-GNinja", *options, f"-Dsyncyte_DIR={prefix}/lib/cmake/syncyte")
    call(CMAKE, "--build", folder)


def build_programs(prefix, folder, texts):
    lines = ["cmake_minimum_required(VERSION 3.25)", "project(old CXX)", "find_package(syncyte 0.1 REQUIRED)"]
    for i, text in enumerate(texts):
        (folder / f"old{i}.cpp").write_text(text)
        lines.append(f"add_executable(old{i} old{i}.cpp)")
        lines.append(f"target_link_libraries(old{i} PRIVATE syncyte::workflows)")
    (folder / "CMakeLists.txt").write_text("\n".join(lines))
    build_against(prefix, folder, folder / "build")


def test_the_commands_run(prefix, tmp_path):
    check_commands(prefix, tmp_path / "work")


def test_it_loads_its_own_modules(prefix, tmp_path):
    check_torch_engine(prefix, tmp_path)
    words = [prefix / "bin/syncyte", "--version"]
    env = bare_environment(tmp_path) | {"LD_DEBUG": "files"}
    result = subprocess.run(words, env=env, capture_output=True, text=True, check=True)
    first, engines = result.stdout.splitlines()[:2]
    assert first == f"syncyte {VERSION}"
    for module in (BUILD / "lib").glob("libsyncyte_*.so"):
        assert module.stem.removeprefix("libsyncyte_") in engines
        assert f"calling init: {prefix / 'lib' / module.name}" in result.stderr
    assert str(BUILD / "lib/libsyncyte") not in result.stderr


def test_no_file_needs_the_first_prefix_or_the_build_folder(prefix):
    for script in (prefix / "lib/cmake/syncyte").iterdir():
        assert str(prefix.parent) not in script.read_text()
        assert f"{BUILD}/" not in script.read_text()
    assert call(prefix / "bin/mpirun", "-np", 2, "echo", "here") == "here\nhere\n"
    assert (prefix / "share/bash-completion/completions/syncyte").read_text() == (
        program.run("completion", "bash").stdout
    )


def test_another_mpirun_in_the_prefix_stays(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/mpirun").write_text("the site's")
    call(CMAKE, "--install", BUILD, "--prefix", tmp_path, "--component", "program")
    assert (tmp_path / "bin/mpirun").read_text() == "the site's"
    assert (tmp_path / "bin/syncyte-mpirun").exists()
    assert not (tmp_path / "include").exists()


def test_the_library_example_trains_what_the_program_does(prefix, small, tmp_path):
    build_against(prefix, program.ROOT / "docs/examples/library", tmp_path)
    example = [prefix / "bin/mpirun", "-np", 2, tmp_path / "train_atlas", small, "batch"]
    said = call(*example, tmp_path / "theirs", "torch", env=bare_environment(tmp_path))
    assert said.count("Loaded") == 1
    theirs = program.Run(tmp_path / "theirs")
    assert (theirs.facts["engine"], theirs.facts["ranks"]) == ("torch", 2)
    ours = program.train(
        small, tmp_path / "ours", batch_key="batch", n_latent=8, max_epochs=3, blocks_per_step=2
    )
    np.testing.assert_allclose(theirs.latent, ours.latent, atol=1e-3)


def test_a_program_that_uses_all_of_the_first_release_builds(prefix, tmp_path):
    headers = released_api.headers().values()
    assert len(headers) == 104
    build_programs(prefix, tmp_path, [released_api.program(headers, headers)])


@pytest.mark.slow
def test_each_header_of_the_first_release_brings_all_that_it_did(prefix, tmp_path):
    headers = released_api.headers()
    texts = [
        released_api.program([each], released_api.reached_from(each, headers)) for each in headers.values()
    ]
    build_programs(prefix, tmp_path, texts)


def test_only_the_listed_headers_are_installed_outside_detail(prefix):
    found = {str(path.relative_to(prefix / "include")) for path in prefix.glob("include/syncyte/*/*.hpp")}
    later = {
        f"syncyte/workflows/{name}.hpp"
        for name in ["atlas", "qc", "doublets", "cluster", "markers", "export"]
    }
    assert {path for path in found if "/detail/" not in path} == later.union(released_api.headers())
