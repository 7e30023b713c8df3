"""Runs a script or a module as Python would, with scvi-tools' models trained in syncyte."""

import argparse
import os
import runpy
import sys

from . import SCHEDULES, accelerate


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m syncyte.accelerate", description=__doc__)
    parser.add_argument("--schedule", choices=SCHEDULES, default=SCHEDULES[0], help="default: %(default)s")
    parser.add_argument("-m", dest="is_module", action="store_true", help="the script is a module's name")
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="SCRIPT [ARGUMENT...]")
    given = parser.parse_args()
    if not given.words:
        parser.error("no script is given")
    script = given.words[0]
    if not given.is_module and not os.path.exists(script):
        parser.error(f"there is no file {script}")
    accelerate(given.schedule)
    sys.argv[:] = given.words
    if given.is_module:
        runpy.run_module(script, run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = os.path.dirname(os.path.realpath(script))
        runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
