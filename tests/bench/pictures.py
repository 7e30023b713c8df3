"""Makes the manual's pictures: the tutorial's two reports and its UMAP in scanpy, and a comparison."""

import argparse
import contextlib
import io
import tempfile
from pathlib import Path

import matplotlib
from matplotlib import pyplot
from PIL import Image

from manual import pages
from support import inputs, program, report

WIDTH = 1152


def screenshot(run, last_section):
    with report.chromium() as browser, report.opened(browser, run, WIDTH) as page:
        for button in page.locator("#cells").get_by_role("button", name="cell_type", exact=True).all():
            button.click()
        last = page.locator(last_section).bounding_box()
        height = last["y"] + last["height"] + 12
        return page.screenshot(full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": height})


def scanpys_picture():
    matplotlib.use("agg")
    exec("".join(pages.blocks(pages.DOCS / "tutorial.md", "python")), {})
    png = io.BytesIO()
    pyplot.savefig(png, dpi=80, bbox_inches="tight")
    return png.getvalue()


def save(png, name):
    path = pages.DOCS / "images" / name
    Image.open(io.BytesIO(png)).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(
        path, optimize=True
    )
    print(f"Wrote {path}: {path.stat().st_size // 1000} kB")


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    source = inputs.real(inputs.TUTORIAL_DATA).resolve()
    # The report shows its paths, which are then the tutorial's.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("pbmc.h5ad").symlink_to(source)
        program.run("atlas", "pbmc.h5ad", "--batch-key", "batch", "--out", "atlas")
        save(screenshot(program.Run(Path("atlas")), "#markers"), "atlas.png")
        save(screenshot(program.train("pbmc.h5ad", "run", batch_key="batch"), "#cells"), "report.png")
        program.run("cluster", "run", "--out", "clusters")
        save(scanpys_picture(), "tutorial-umap.png")
        swept = ("n-latent=10,30", "gene-likelihood=nb,zinb")
        program.train("pbmc.h5ad", "runs", ranks=2, batch_key="batch", n_top_genes=2000, sweep=swept)
        program.run("compare", "runs", "--batch-key=batch", "--labels-key=cell_type", "--out=scores")
        save(screenshot(program.Run(Path("scores")), "#scores"), "compare.png")


if __name__ == "__main__":
    main()
