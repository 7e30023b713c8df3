"""Every kernel that a header declares has a trial beside its twin."""

import re

import pytest

from support.program import ROOT


@pytest.mark.parametrize(
    ("engine", "trials", "declaration"),
    [
        ("cpu", "cpu", r"^(?:void|double|float|Index) (\w+)\("),
        ("cuda", "gpu", r"^void (\w+)\(cudaStream_t"),
    ],
)
def test_every_kernel_has_a_trial(engine, trials, declaration):
    def found(pattern, files):
        return {name for file in files for name in re.findall(pattern, file.read_text(), re.MULTILINE)}

    kernels = found(declaration, (ROOT / "src/engine" / engine / "kernels").glob("*.hpp"))
    assert len(kernels) > 20
    assert kernels <= found(r'\{"(\w+)", \1\}', (ROOT / "tests/kernels" / trials).glob("*.cpp"))
