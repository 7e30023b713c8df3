"""Every figure of docs/performance.md, and then the README's picture."""

import argparse

from bench import atlas, figure, speed

if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    speed.main(["--end-to-end"])
    figure.main()
    atlas.main(["--parts", *atlas.PARTS])
