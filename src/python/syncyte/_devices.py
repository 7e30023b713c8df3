"""Lightning's words for where to train, as syncyte's."""

import numbers
from typing import Any

from .errors import InputError

DEVICES = {"auto": None, "cpu": "cpu", "gpu": "cuda", "cuda": "cuda"}


def _ranks_and_gpus(devices: Any) -> tuple[int | str | None, list[int] | None]:
    if isinstance(devices, str) and devices != "auto":
        devices = [int(part) for part in devices.split(",") if part] if "," in devices else int(devices)
    if devices is None or isinstance(devices, str):
        return None, None
    if isinstance(devices, numbers.Integral):
        return "auto" if devices == -1 else int(devices), None
    return len(devices), [int(number) for number in devices]


def translate_devices(options: dict[str, Any]) -> None:
    """Replaces `accelerator`, `devices` and `strategy` by `device` and `ranks`."""
    accelerator, devices, strategy = (
        options.pop(name, None) for name in ("accelerator", "devices", "strategy")
    )
    if accelerator is not None and accelerator not in DEVICES:
        raise InputError(f'accelerator is {accelerator!r}. syncyte trains on "cpu" or on NVIDIA\'s "gpu".')
    if strategy not in (None, "auto") and "ddp" not in str(strategy).lower():
        raise InputError(f"strategy is {strategy!r}. Leave it out: several ranks always train as DDP does.")
    try:
        ranks, gpus = _ranks_and_gpus(devices)
    except (TypeError, ValueError):
        raise InputError(f"devices is {devices!r}. Give a number of ranks, or a list of GPUs.") from None
    for name, value in {"ranks": ranks, "device": gpus or DEVICES[accelerator or "auto"]}.items():
        if value is not None and options.get(name) not in (None, value):
            raise InputError(f"accelerator and devices mean {name}={value!r}. Leave out those, or {name}.")
        options[name] = options.get(name) if value is None else value
