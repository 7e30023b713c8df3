"""Repeats in scvi-tools the Adam steps that record_steps took, with the same cells and noise."""

import subprocess

import h5py
import numpy as np
import pytest
import torch

from support import program

STEPS, CELLS = 20, 29


def record(data, model, engine, path, *more):
    words = [program.BIN / "record_steps", data, model, engine, STEPS, CELLS, path, *more]
    subprocess.run([str(word) for word in words], check=True)
    return path


def cells(step):
    return np.arange(step * CELLS, (step + 1) * CELLS)


def tensors(model, indices):
    return next(iter(model._make_data_loader(model.adata, indices=indices, batch_size=CELLS)))


def noise(group):
    return {name: torch.from_numpy(array[:]) for name, array in group.items()}


class Mask(torch.nn.Module):
    """Stands in for dropout."""

    def __init__(self, queue):
        super().__init__()
        self.queue = queue

    def forward(self, x):
        return x * self.queue().pop(0) if self.training else x


def assert_tensors_close(ours, theirs):
    assert set(ours) == set(theirs)
    for name, expected in theirs.items():
        # A bias before batch norm has no gradient but rounding, so a bias is held to its weights' scale too.
        scale = max(expected.abs().max(), theirs[name.replace(".bias", ".weight")].abs().max())
        np.testing.assert_allclose(ours[name][:], expected, rtol=0, atol=1e-4 * float(scale), err_msg=name)


def give_noise(module, monkeypatch):
    """From now on the module takes its noise from the dictionary that this returns."""
    draws = {}
    for name, layer in list(module.named_modules()):
        if isinstance(layer, torch.nn.Dropout):
            parent, _, child = name.rpartition(".")
            setattr(module.get_submodule(parent), child, Mask(lambda parent=parent: draws[parent]))

    def draw(normal, *_):
        name = (
            "library"
            if normal.loc.shape[1] == 1
            else "z"
            if draws["z"] or "background" not in draws
            else "background"
        )
        return normal.loc + normal.scale * draws[name].pop(0)

    monkeypatch.setattr(torch.distributions.Normal, "rsample", draw)
    return draws


def check(model, path, loss_of, monkeypatch, training=True, compared=lambda name: True):
    """`loss_of(model, record, step)` gives the noise, as a list of arrays under each name in the order of
    their use, and a function that computes the loss."""
    draws = give_noise(model.module, monkeypatch)
    model.module.train(training)
    adam = model._training_plan_cls(model.module, **n_classes(model)).configure_optimizers()["optimizer"]
    with h5py.File(path) as ours:
        for step in range(STEPS):
            adam.zero_grad()
            of_step, loss = loss_of(model, ours, step)
            draws.update(of_step)
            result = loss()
            result.loss.backward()
            assert ours[str(step)].attrs["loss"] == pytest.approx(result.loss.item(), rel=1e-4)
            assert ours[str(step)].attrs["kl"] == pytest.approx(result.kl_local_sum.item() / CELLS, rel=1e-4)
            if step == 0:
                gradient = {n: p.grad for n, p in model.module.named_parameters() if p.grad is not None}
                assert_tensors_close(ours["gradient"], gradient)
            adam.step()
        state = model.module.state_dict()
        names = list(filter(compared, ours["weights"]))
        assert_tensors_close({n: ours["weights"][n] for n in names}, {n: state[n] for n in names})


def n_classes(model):
    return {"n_classes": model.n_labels} if hasattr(model.module, "classifier") else {}
