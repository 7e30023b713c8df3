"""tidy_units.py COMMANDS OUT: writes the compile commands for clang-tidy, and prints their files."""

import json
import re
import sys
from pathlib import Path

ONLY_FOR_GCC = re.compile(r'-Winvalid-pch -include ("[^"]*"|\S*)|-fno-tree-sra')


def main(source: str, target: str) -> None:
    commands = [
        entry | {"command": ONLY_FOR_GCC.sub("", entry["command"])}
        for entry in json.loads(Path(source).read_text())
        if "syncyte_cuda.dir" not in entry["output"] and "cmake_pch" not in entry["file"]
    ]
    Path(target).write_text(json.dumps(commands))
    print("\n".join(sorted({entry["file"] for entry in commands})))


if __name__ == "__main__":
    main(*sys.argv[1:])
