"""One thread and two, on two cores that are idle or that one busy process shares."""

import argparse
import contextlib
import statistics

from bench import common
from bench.shapes import SHAPES
from support import program


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    brain, cores = SHAPES["brain"], common.on_cores(2)
    data, latents = brain.data(), set()
    common.heading("Cores", "One thread, cells/s", "Two threads, cells/s", "Ratio")
    for is_busy in (False, True):
        speeds = {1: [], 2: []}
        with contextlib.ExitStack() as stack:
            if is_busy:
                rival = stack.enter_context(program.started([*cores, "sh", "-c", "while :; do :; done"]))
                stack.callback(rival.kill)
            for threads in (1, 2) * 3:
                run = common.train(
                    data, prefix=cores, threads=threads, max_epochs=3, report=False, **brain.model
                )
                speeds[threads].append(run.facts["cells_per_second"])
            latents.add(run.latent.tobytes())
        one, two = map(statistics.median, speeds.values())
        common.row("Shared" if is_busy else "Idle", f"{one:,.0f}", f"{two:,.0f}", f"{two / one:.2f} \u00d7")
    assert len(latents) == 1


if __name__ == "__main__":
    main()
