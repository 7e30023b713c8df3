"""A temporary folder that not even a killed Python leaves behind."""

import os
import shutil
import subprocess
import tempfile
import weakref
from pathlib import Path


def _remove(folder: Path, maker: int) -> None:
    # A forked copy of the process does not own the folder.
    if os.getpid() == maker:
        shutil.rmtree(folder, ignore_errors=True)


class Workspace:
    """Removed by `close`, or by a shell that waits until no process holds the descriptor `lifeline`."""

    def __init__(self, parent: Path | None) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="syncyte-", dir=parent))
        self.inputs = self.path / "inputs"
        self._is_kept = False
        end, self.lifeline = os.pipe()
        self._janitor = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r line; exec rm -rf -- "$1"', "syncyte-janitor", self.path],
            stdin=end,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            start_new_session=True,
        )
        os.close(end)
        self.inputs.mkdir()

    def keep_for(self, owner: object) -> None:
        """All but the inputs then lasts as long as `owner`."""
        weakref.finalize(owner, _remove, self.path, os.getpid())
        self._is_kept = True

    def close(self) -> None:
        shutil.rmtree(self.inputs if self._is_kept else self.path, ignore_errors=True)
        self._janitor.kill()
        self._janitor.wait()
        os.close(self.lifeline)
