"""The manual's commands run, page by page, and print what it shows."""

import os
import re
import shlex
import shutil
import sys

import anndata
import numpy as np
import pytest

from install.installs import call
from manual import pages
from support import inputs, program

TUTORIAL = pages.DOCS / "tutorial.md"
# The other commands install something, or need a network, Slurm, an image or several nodes.
RUNS_HERE = re.compile(r"(mpirun -np \d+ )?syncyte(-launch)? |jobs/atlas_workflow|printf ")
TAKES_LONG = re.compile("jobs/atlas_workflow|syncyte (simulate|--version)")
COMMAND_OF_THE_PROGRAM = re.compile(r"(?:\bsyncyte(?:-launch|\.sif)?|\.sbatch) ([a-z]+)(?: |$)(.*)")
# Those of mpirun, Slurm, Docker, Apptainer, CMake, aws and the project's scripts, and --version.
OPTIONS_OF_OTHERS = {
    *["--bind-to", "--mpi", "--pty", "--signal", "--cpus-per-task", "--gpus-per-node", "--gpus-per-task"],
    *["--shm-size", "--contain", "--nv", "--component", "--format", "--dry-run", "--ranks", "--with"],
    *["--parts", "--seeds", "--slow", "--version", "--hosts", "--install", "--bf16", "--avx2"],
}
GIVEN = """
import anndata
adata, query = anndata.read_h5ad("atlas.h5ad"), anndata.read_h5ad("new.h5ad")
batch_key = "donor"
"""
ENVIRONMENT = os.environ | {
    "PATH": f"{program.BIN}:{os.environ['PATH']}",
    "PYTHONPATH": str(program.ROOT / "src/python"),
    "SYNCYTE_PROGRAM": str(program.BIN / "syncyte"),
    "SYNCYTE_THREADS": "1",
    "MPLBACKEND": "agg",
}


def lines_to_run(page):
    return [command.line for command in pages.commands(page) if RUNS_HERE.match(command.line)]


def pages_with(language):
    """CI has time only for the tutorial."""
    return [
        pytest.param(page, marks=[] if page == TUTORIAL else [pytest.mark.slow])
        for page in pages.PAGES
        if pages.blocks(page, language)
    ]


def output_of(line):
    match = re.search(r"(?:--out|>) (\S+)", re.sub('".*?"', "", line))
    return match[1] if match and " doctor " not in line else None


def shortened(line):
    line = line.replace("syncyte atlas ", "syncyte atlas --max-epochs=2 ")
    return re.sub(r"^(.*?syncyte(-launch)? (train|annotate|map)) ", r"\1 --max-steps=3 ", line)


def run_line(line, folder):
    # The reader's samples are larger than those here.
    line = line.replace("syncyte doublets ", "syncyte doublets --min-sample-cells=10 ")
    printed = call("sh", "-c", f"{line} 2>&1", env=ENVIRONMENT, cwd=folder)
    assert output_of(line) is None or (folder / output_of(line)).exists(), line
    return printed


@pytest.fixture(scope="session")
def readers_files(tmp_path_factory):
    """A few simulated cells, under every name and with every column that the examples use."""
    folder = tmp_path_factory.mktemp("reader")
    data = folder / "atlas.h5ad"
    adata = anndata.read_h5ad(program.simulate(data, cells=40, genes=2400, batches=2, cell_types=2))
    obs = adata.obs
    for name in ["donor", "donor_id", "assay", "dataset_id"]:
        obs[name] = obs["batch"]
    obs["Experiment"] = obs["batch"].cat.rename_categories(["pbmc1", "pbmc2"])
    obs["cell_type"] = obs["cell_type"].cat.rename_categories(["T cell", "B cell"])
    obs["is_primary_data"] = True
    adata.var_names = ["CD3D", "CD79A", "LYZ", *adata.var_names[3:-1], "MT-CO1"]
    adata.var["highly_variable"] = np.arange(adata.n_vars) < 500
    adata.obsm["protein_expression"] = adata[:, :12].to_df().add_prefix("anti-") + 1
    adata.raw = adata
    adata.layers["counts"] = adata.X
    inputs.save(adata, data)
    for name in ["pbmc", "donor1", "donor2", "new"]:
        shutil.copy(data, folder / f"{name}.h5ad")
    (folder / "files.txt").write_text("donor1.h5ad\ndonor2.h5ad\n")
    (folder / "samples.csv").write_text("condition,path\ncontrol,donor1.h5ad\ntreated,donor2.h5ad\n")
    program.train(data, folder / "run", batch_key="batch", max_steps=10, report=False)
    labelling = program.flags(labels_key="cell_type", max_steps=30, report=False, out=folder / "labelled")
    program.run("annotate", folder / "run", data, *labelling)
    return folder


def folder_for(page, readers_files, tmp_path):
    """What a reader has on coming to the page, which is not what the page itself writes."""
    outputs = {output_of(line) for line in lines_to_run(page)} - {None}
    folder = shutil.copytree(readers_files, tmp_path / "folder", ignore=lambda *_: outputs)
    for name in ["jobs", "build"]:
        (folder / name).symlink_to(program.ROOT / name)
    return folder


@pytest.mark.parametrize("page", list(filter(lines_to_run, pages.PAGES)), ids=pages.name_of)
def test_a_few_steps_of_each_command(page, readers_files, tmp_path):
    folder = folder_for(page, readers_files, tmp_path)
    for line in lines_to_run(page):
        if not TAKES_LONG.match(line):
            run_line(shortened(line), folder)


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(lines_to_run, pages.PAGES)), ids=pages.name_of)
def test_each_command_as_it_is_printed(page, readers_files, tmp_path):
    folder = folder_for(page, readers_files, tmp_path)
    for line in lines_to_run(page):
        run_line(line, folder)


@pytest.mark.parametrize("page", pages_with("python"), ids=pages.name_of)
def test_python(page, readers_files, tmp_path):
    folder = folder_for(page, readers_files, tmp_path)
    for line in lines_to_run(page):
        run_line(shortened(line), folder)
    script = "\n".join([GIVEN, *pages.blocks(page, "python"), "print('The end')"])
    assert call(sys.executable, "-c", script, env=ENVIRONMENT, cwd=folder).endswith("The end\n")


def without_numbers(line):
    """Times, speeds and losses differ between machines, and so does the number of threads."""
    line = re.sub(r"\d+ min (?=\d+ s)", "", line)
    return " ".join(re.sub(r"-?\d[\d.,]*(e-\d+)?( (threads?|m?s|min|[kMG]B)\b)?", "#", line).split())


@pytest.mark.parametrize("page", pages_with("console"), ids=pages.name_of)
def test_the_output_shown_is_what_the_tutorials_data_gives(page, tmp_path):
    (tmp_path / "pbmc.h5ad").symlink_to(inputs.real(inputs.TUTORIAL_DATA))
    if page != TUTORIAL:
        program.train(tmp_path / "pbmc.h5ad", tmp_path / "run", batch_key="batch", report=False)
    for command in pages.commands(page, ["console"]):
        printed = map(without_numbers, run_line(command.line, tmp_path).splitlines())
        for line in command.shown_output:
            # Each search goes on from the last, so the lines must come in order.
            assert line.strip() == "..." or without_numbers(line) in printed, (command.line, line)


def test_commands_have_only_options_that_the_program_has():
    options = pages.options_by_command()
    found = [
        (page.name, *match.groups())
        for page in [pages.README, *pages.PAGES]
        for command in pages.commands(page)
        if (match := COMMAND_OF_THE_PROGRAM.search(command.line)) and "micromamba" not in command.line
    ]
    assert len(found) > 30
    for page, name, arguments in found:
        used = {word.partition("=")[0] for word in shlex.split(arguments) if word.startswith("--")}
        assert used <= options[name], (page, name, used - options[name])


def test_the_text_names_only_options_that_exist():
    known = OPTIONS_OF_OTHERS.union(*pages.options_by_command().values())
    named = {
        (page.name, option)
        for page in [pages.README, *pages.PAGES]
        if page.parent.name != "development"
        for option in re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*", pages.prose(page))
    }
    assert len(named) > 100
    assert {(page, option) for page, option in named if option not in known} == set()
