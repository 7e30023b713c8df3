import os

import anndata
import pytest

from support import inputs, program

anndata.settings.allow_write_nullable_strings = True
# No test may ask this machine for its role in AWS. Those of roles point the library at their own server.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture
def adata():
    return inputs.small_atlas()


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """The file of `adata`."""
    return inputs.save(inputs.small_atlas(), tmp_path_factory.mktemp("small") / "small.h5ad")


@pytest.fixture(scope="session")
def atlas(tmp_path_factory):
    """Simulated cells, sorted by library, with counts enough to matter beside the model."""
    path = tmp_path_factory.mktemp("atlas") / "atlas.h5ad"
    return program.simulate(path, cells=140_000, genes=500, nonzeros_per_cell=200, gzip=True)


@pytest.fixture
def hosts():
    if reason := program.why_no_hosts():
        pytest.skip(f"hosts cannot be made from network namespaces here: {reason}")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the checks that take minutes")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
