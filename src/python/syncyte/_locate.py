"""Finds the program and its launcher."""

import numbers
import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from .errors import InputError, NotInstalledError


def _folder_beside() -> Path:
    """Where the install that holds this package has its programs."""
    home = Path(__file__).resolve().parents[1]
    if (bundled := home / "syncyte/_bundle/bin").is_dir():
        return bundled
    if home.match("src/python"):
        return home.parents[1] / "build/bin"
    if home.match("lib*/python*/*-packages"):
        return home.parents[2] / "bin"
    return home / "bin"  # after pip's --target


def find_program() -> Path:
    if given := os.environ.get("SYNCYTE_PROGRAM"):
        if found := shutil.which(given):
            return Path(found).resolve()
        raise NotInstalledError(f"SYNCYTE_PROGRAM is {given}, which is no program. Correct it, or unset it.")
    if found := shutil.which("syncyte", path=_folder_beside()) or shutil.which("syncyte"):
        return Path(found).resolve()
    raise NotInstalledError(
        f"The syncyte program is neither in {_folder_beside()} nor on the PATH. Build it with jobs/setup.sh, "
        "or set SYNCYTE_PROGRAM to its path."
    )


def _own_launcher(name: str, program: Path) -> str:
    # Another MPI's mpirun would start separate jobs, so a bare mpirun is never guessed.
    if found := shutil.which(name, path=program.parent) or shutil.which(name):
        return found
    raise NotInstalledError(
        f"{name} is neither in {program.parent} nor on the PATH. Give a number of ranks, and the launcher of "
        'the MPI that syncyte was built with, such as launcher="srun".'
    )


def start_words(ranks: int | Literal["auto"] | None, launcher: str | Sequence[str] | None) -> list[str]:
    """The command line, up to the command's name."""
    program = find_program()
    if ranks == "auto":
        if launcher:
            raise InputError('ranks="auto" chooses its own launcher. Leave out launcher, or give a number.')
        return [_own_launcher("syncyte-launch", program)]
    if ranks is not None and not (isinstance(ranks, numbers.Integral) and ranks >= 1):
        raise InputError(f'ranks is {ranks!r}. Give a whole number, 1 or more, or "auto".')
    if launcher:
        words = shlex.split(launcher) if isinstance(launcher, str) else [str(word) for word in launcher]
        if not shutil.which(words[0]):
            raise NotInstalledError(f"The launcher {words[0]} is not on the PATH. Give its whole path.")
    elif ranks is None or ranks == 1:
        return [str(program)]
    else:
        words = [_own_launcher("syncyte-mpirun", program)]
    return [*words, *([] if ranks is None else ["-n", str(ranks)]), str(program)]
