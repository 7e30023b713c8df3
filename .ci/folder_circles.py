"""Fails if the folders of src include one another in a circle. A folder's subfolders count as others."""

import re
import sys
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path


def main(source: Path) -> None:
    # For each folder, those that it includes, with an example.
    uses: dict[Path, dict[Path, str]] = defaultdict(dict)
    for file in sorted(source.rglob("*")):
        if file.suffix not in {".cpp", ".hpp", ".cu", ".cuh"}:
            continue
        for name in re.findall(r'^#include "(.*/.*)"', file.read_text(), re.MULTILINE):
            if (folder := (source / name).parent) != file.parent:
                uses[file.parent][folder] = f"{file} includes {name}"
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        steps = [uses[user][used] for used, user in pairwise(error.args[1])]
        sys.exit("\n  ".join(["These folders form a circle:", *steps]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
