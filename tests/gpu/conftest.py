import pytest

from support import inputs
from support.gpus import OPTIONS
from support.program import train


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return inputs.save(inputs.small_atlas(140, 40), tmp_path_factory.mktemp("data") / "data.h5ad")


@pytest.fixture(scope="session")
def on_cpu(data):
    return train(data, data.parent / "cpu", engine="cpu", **OPTIONS)
