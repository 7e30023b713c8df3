"""The module's weights on their way to the program and back, and which of them train."""

from pathlib import Path
from typing import Any

import h5py
import lightning
import numpy as np
import scvi
import torch
from torch import nn

from ._unmet import UnmetError, require_class, require_value

MODELS = (scvi.model.SCVI, scvi.model.SCANVI, scvi.model.LinearSCVI, scvi.model.TOTALVI, scvi.external.SOLO)
# Those that scvi-tools builds these models from. Its own are told by the package that they are in.
LAYERS = (
    nn.BatchNorm1d,
    nn.Dropout,
    nn.Embedding,
    nn.LayerNorm,
    nn.Linear,
    nn.ModuleDict,
    nn.ReLU,
    nn.Sequential,
    nn.Softmax,
    nn.Softplus,
)
HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def require_known_model(model: Any) -> None:
    require_class(model, "the model", *MODELS)
    if model.adata is None or getattr(model, "minified_data_type", None) is not None:
        raise UnmetError("the model has no AnnData, or a minified one")
    for name, part in model.module.named_modules():
        what = f"its module {name}".rstrip()
        if not type(part).__module__.startswith(("scvi.module.", "scvi.nn.")):
            require_class(part, what, *LAYERS)
        replaced = [key for key in vars(part) if callable(getattr(type(part), key, None))]
        if replaced or any(getattr(part, hooks) for hooks in HOOKS):
            raise UnmetError(f"{what} has a hook, or a method that was replaced")
    prior = getattr(model.module, "y_prior", None)
    if prior is not None and (prior.requires_grad or prior.min() != prior.max()):
        raise UnmetError("y_prior is not uniform, or trains")


def _trained_part(name: str, parameter: Any) -> Any:
    """scArches freezes by hooks that zero some of a gradient, so they are tried on one."""
    if not parameter.requires_grad:
        return torch.zeros_like(parameter, dtype=torch.bool)
    hooks = list((parameter._backward_hooks or {}).values())
    probe = torch.linspace(1, 1e6, parameter.numel() if hooks else 0, device=parameter.device)
    probe = probe.view_as(parameter) if hooks else probe
    gradient = probe.clone()
    for hook in hooks:
        changed = hook(gradient)
        gradient = gradient if changed is None else changed
    if not torch.all((gradient == 0) | (gradient == probe)):
        raise UnmetError(f"a hook changes the gradient of {name}")
    return gradient != 0 if hooks else torch.ones_like(parameter, dtype=torch.bool)


def _dropout_rate(name: str, stack: Any) -> float:
    rates = {sum(part.p for part in layer if isinstance(part, nn.Dropout)) for layer in stack.fc_layers}
    if len(rates) > 1:
        raise UnmetError(f"the layers of {name} have different dropout rates")
    return float(rates.pop())


def _is_in_training_mode(module: Any) -> bool:
    """Lightning leaves the mode as it is, so a query, or a model that has trained before, has no dropout."""
    if [int(part) for part in lightning.__version__.split(".")[:2]] < [2, 2]:
        return True
    modes = {part.training for part in module.modules() if isinstance(part, nn.BatchNorm1d | nn.Dropout)}
    if len(modes) > 1:
        raise UnmetError("only some of its modules are in evaluation mode")
    return modes != {False}


def describe_module(module: Any, group: h5py.Group) -> None:
    """What its options do not say, since scArches or the script may have changed it."""
    trains, dropout = group.create_group("trains"), group.create_group("dropout")
    masks = {name: _trained_part(name, parameter) for name, parameter in module.named_parameters()}
    if all(mask.all() for name, mask in masks.items() if name != "y_prior"):
        masks = {}
    is_untrained = True
    for name, part in module.named_modules():
        if isinstance(part, scvi.nn.FCLayers):
            dropout[name] = [_dropout_rate(name, part)]
        elif isinstance(part, nn.BatchNorm1d):
            require_value(f"the momentum of {name}", part.momentum, 0, 0.01)
            if part.momentum == 0:
                masks |= {
                    f"{name}.running_{kind}": torch.zeros(part.num_features) for kind in ("mean", "var")
                }
        elif isinstance(part, nn.Linear):
            # PyTorch draws weights within this bound, which any training soon passes.
            is_untrained &= bool(part.weight.abs().max() <= 1.0001 * part.in_features**-0.5)
    for name, mask in masks.items():
        trains[name] = mask.cpu().numpy().astype(np.int8)
    group.attrs.update({"is_untrained": int(is_untrained), "is_training": int(_is_in_training_mode(module))})


def save_module(model: Any, path: Path) -> None:
    """As the model's `save` would, but whether or not it is trained, and with no history."""
    attributes = {"registry_": model.registry_, "init_params_": model.init_params_}
    state = {name: value.detach().cpu().contiguous() for name, value in model.module.state_dict().items()}
    names = model.adata.var_names.astype(str).to_numpy(object)
    torch.save({"model_state_dict": state, "var_names": names, "attr_dict": attributes}, path)


def take_weights(module: Any, path: Path) -> None:
    state = module.state_dict()
    with h5py.File(path, locking=False) as file, torch.no_grad():
        for name, values in file["weights"].items():
            state[name].copy_(torch.from_numpy(values[()]))
