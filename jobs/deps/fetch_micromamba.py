"""Installs micromamba from conda-forge into the folder given, with only py-rattler."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def fetch(prefix: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"], ["micromamba"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(fetch(Path(sys.argv[1])))
    # py-rattler's threads can crash the interpreter as it shuts down, after the work is done.
    os._exit(0)
