"""bundle.py FOLDER: writes the Python package there as a wheel, with the checkout's build inside it."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PREFIX = ROOT / ".deps/build"
PLATFORM = "manylinux_2_28_x86_64"
# What is run or loaded by name. The libraries that these link are found from them.
BINARIES = [
    "bin/mpirun",
    "bin/prterun",
    "bin/prted",
    "lib/libzfp.so.1",
    "lib/pmix/pmix_mca_pcompress_zlib.so",
]
DATA = ["share/openmpi/*.txt", "share/pmix/*.txt", "share/prte/**/*.txt", "ssl/cacert.pem"]

PREAMBLE = """#!/bin/sh
bundle=$(cd "$(dirname "$0")/.." && pwd -P)
. "$bundle/environment.sh"
"""
# A module beside the package, whose own import is slow, has a function for each command.
COMMANDS = {"syncyte": "program", "syncyte-mpirun": "mpirun", "syncyte-launch": "launch"}


def output_of(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def linked_libraries(binary: Path) -> set[str]:
    """Those of the pinned environment, by their paths in it. The C library is the system's."""
    paths = map(Path, re.findall(r"=> (/.*) \(0x", output_of("ldd", binary)))
    return {f"lib/{path.name}" for path in paths if path.parent.resolve() == (PREFIX / "lib").resolve()}


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def write_script(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def add_licences(files: set[str], folder: Path) -> None:
    """Of each package that has given a file."""
    for path in sorted(PREFIX.glob("conda-meta/*.json")):
        record = json.loads(path.read_text())
        if files.isdisjoint(record["files"]):
            continue
        own = folder / f"{record['name']}-{record['version']}"
        own.mkdir(parents=True)
        (own / "SPDX").write_text(f"{record['license']}\n")
        if (texts := Path(record["extracted_package_dir"]) / "info/licenses").exists():
            shutil.copytree(texts, own, dirs_exist_ok=True)


def fill_bundle(bundle: Path) -> None:
    program = ROOT / "build/bin/syncyte"
    binaries = set(BINARIES).union(*map(linked_libraries, [program, *(PREFIX / name for name in BINARIES)]))
    files = binaries | {str(path.relative_to(PREFIX)) for pattern in DATA for path in PREFIX.glob(pattern)}
    for name in files:
        copy(PREFIX / name, bundle / name)
    copy(program, bundle / "libexec/syncyte")
    for name in [*binaries, "libexec/syncyte"]:
        # Unlike a run path, this kind wins over LD_LIBRARY_PATH, which may lead to another MPI.
        output_of(
            "patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/{'../' * name.count('/')}lib", bundle / name
        )
    add_licences(files, bundle / "licenses")

    copy(HERE / "environment.sh", bundle / "environment.sh")
    copy(ROOT / "jobs/launch", bundle / "bin/syncyte-launch")
    write_script(bundle / "bin/syncyte", PREAMBLE + 'exec "$bundle/libexec/syncyte" "$@"\n')
    launcher = (ROOT / "src/cli/mpirun.sh.in").read_text().removeprefix("#!/bin/sh\n")
    write_script(
        bundle / "bin/syncyte-mpirun",
        PREAMBLE + launcher.replace("'@quoted_launcher@'", '"$bundle/bin/mpirun"'),
    )


def main(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        output_of(
            "pip", "wheel", "--no-deps", "--no-build-isolation", "-C", "wheel.cmake=false", "-w", work, ROOT
        )
        output_of("wheel", "unpack", "--dest", work / "unpacked", next(work.glob("*.whl")))
        (tree,) = (work / "unpacked").iterdir()
        fill_bundle(tree / "syncyte/_bundle")
        copy(HERE / "_syncyte_commands.py", tree / "_syncyte_commands.py")
        entries = "".join(
            f"{command} = _syncyte_commands:{function}\n" for command, function in COMMANDS.items()
        )
        (tree / f"{tree.name}.dist-info/entry_points.txt").write_text("[console_scripts]\n" + entries)
        record = tree / f"{tree.name}.dist-info/WHEEL"
        text = record.read_text().replace("py3-none-any", f"py3-none-{PLATFORM}")
        record.write_text(text.replace("Root-Is-Purelib: true", "Root-Is-Purelib: false"))
        folder.mkdir(parents=True, exist_ok=True)
        print(output_of("wheel", "pack", "--dest-dir", folder, tree), end="")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
