"""Lets a script that uses scvi-tools train in syncyte.

python -m syncyte.accelerate script.py
"""

import importlib.abc
import importlib.machinery
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any, Literal

from ..errors import InputError

SCHEDULES = ("scvi-tools", "fast")


def _patch(schedule: str) -> None:
    from ._trainer import patch_trainer

    patch_trainer(schedule)


class _AfterImport(importlib.abc.MetaPathFinder):
    """Waits for the script to import scvi-tools, since it may first set variables that PyTorch reads."""

    def __init__(self, schedule: str) -> None:
        self._schedule = schedule

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "scvi":
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        loader: Any = spec and spec.loader
        if loader is not None:
            load = loader.exec_module

            def load_and_patch(module: ModuleType) -> None:
                load(module)
                _patch(self._schedule)

            loader.exec_module = load_and_patch
        return spec


def accelerate(schedule: Literal["scvi-tools", "fast"] = "scvi-tools") -> None:
    """From now on, `train` of SCVI, SCANVI, LinearSCVI, TOTALVI and SOLO runs in syncyte.

    The models stay scvi-tools' own. With `schedule="fast"`, syncyte chooses the epochs and the learning rate
    in place of the script. What it cannot honour trains in scvi-tools, after a warning that names it.
    """
    if schedule not in SCHEDULES:
        raise InputError(f'schedule is {schedule!r}. Give "scvi-tools" or "fast".')
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _AfterImport)]
    if "scvi" in sys.modules:
        _patch(schedule)
    else:
        sys.meta_path.insert(0, _AfterImport(schedule))
