"""The manual's links lead somewhere, and its commands run."""

import os
import re
import shutil
import subprocess

import anndata
import pytest

from support import inputs, program

PAGES = [program.ROOT / "README.md", *sorted((program.ROOT / "docs").glob("*.md"))]
# These need several nodes, a GPU or an image.
BEYOND_ONE_MACHINE = re.compile("ppr:|--precision|apptainer")
COMMANDS = [
    pytest.param(line, id=f"{page.stem}-{number}")
    for page in PAGES[1:]
    for number, line in enumerate(
        "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).replace("\\\n", "").splitlines()
    )
    if line.startswith(("syncyte", "mpirun", "jobs/atlas_workflow")) and not BEYOND_ONE_MACHINE.search(line)
]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links():
    links = [
        (page, *link)
        for page in PAGES
        for link in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert len(links) > 50
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), (page.name, path)
        assert not anchor or anchor in anchors(target), (page.name, path, anchor)


@pytest.fixture(scope="module")
def readers_folder(tmp_path_factory):
    """Every file and column that the manual's examples name."""
    folder = tmp_path_factory.mktemp("reader")
    adata = anndata.read_h5ad(program.simulate(folder / "atlas.h5ad", cells=900, genes=4500, cell_types=2))
    for name in ["donor", "donor_id", "assay", "dataset_id"]:
        adata.obs[name] = adata.obs["batch"]
    adata.obs["is_primary_data"] = True
    adata.obs["cell_type"] = adata.obs["cell_type"].cat.rename_categories(["T cell", "B cell"])
    adata.var["highly_variable"] = adata.var_names < adata.var_names[500]
    adata.raw = adata
    adata.layers["counts"] = adata.X
    for name in ["atlas", "new", "donor"]:
        inputs.save(adata, folder / f"{name}.h5ad")
    (folder / "files.txt").write_text("atlas.h5ad\n")
    (folder / "markers.txt").write_text("\n".join(adata.var_names[:3]))
    program.simulate(folder / "demo.h5ad", cells=3000, genes=2000)
    data = folder / "atlas.h5ad"
    program.train(data, folder / "run", batch_key="donor", preset="reference", max_epochs=5)
    program.run("annotate", folder / "run", data, "--labels-key=cell_type", "--out", folder / "labelled")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_commands(command, readers_folder, tmp_path):
    folder = shutil.copytree(readers_folder, tmp_path / "folder")
    for name in ["jobs", "build"]:
        (folder / name).symlink_to(program.ROOT / name)
    if out := re.search(r"--out (\S+)", command):
        subprocess.run(["rm", "-rf", folder / out[1]], check=True)
    command = re.sub(r"^(.*? (train|annotate|map)) ", r"\1 --max-steps=3 ", command.partition("  #")[0])
    env = os.environ | {"PATH": f"{program.BIN}:{os.environ['PATH']}"}
    result = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert not out or "doctor" in command or (folder / out[1]).exists()
