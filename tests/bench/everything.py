"""Every benchmark of speed and memory, and the manual's figure. It takes several hours on two cores."""

import argparse

from bench import (
    accelerate,
    atlas,
    doublets,
    figure,
    genes,
    graph,
    largest,
    many_models,
    model_time,
    object_store,
    proteins,
    speed,
    study,
    threads,
    workflow_speed,
)

if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    speed.main(["--end-to-end"])
    figure.main()
    model_time.main(["--parts", "default"])
    threads.main()
    workflow_speed.main()
    graph.main()
    genes.main(["--parts", "speed"])
    doublets.main([])
    proteins.main([])
    study.main([])
    accelerate.main([])
    many_models.main([])
    object_store.main([])
    atlas.main(["--parts", *atlas.PARTS])
    largest.main()
