# The manual as a site. After jobs/setup.sh docs:  .deps/docs/bin/mkdocs serve
site_name: syncyte
site_description: scVI for single-cell atlases of tens of millions of cells
site_dir: build-manual
# Pages then link to each other as files, so the site also opens from a folder.
use_directory_urls: false

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

hooks: [docs/hooks/command_reference.py]
exclude_docs: /hooks/

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Introduction: index.md
  - Tutorial: tutorial.md
  - Guides:
      - guides/install.md
      - guides/atlas.md
      - guides/samples.md
      - guides/qc.md
      - guides/train.md
      - guides/python.md
      - guides/accelerate.md
      - guides/from-scvi-tools.md
      - guides/many-models.md
      - guides/cell-clusters.md
      - guides/doublets.md
      - guides/annotate.md
      - guides/map.md
      - guides/expression.md
      - guides/export.md
      - guides/proteins.md
      - guides/linear-model.md
      - guides/large-atlases.md
      - guides/clusters.md
      - guides/gpus.md
      - guides/object-stores.md
      - guides/resume.md
      - guides/troubleshooting.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/inputs.md
      - reference/selection.md
      - reference/outputs.md
      - reference/formats.md
      - reference/library.md
  - Explanation:
      - explanation/training.md
      - explanation/parallel.md
      - explanation/graph.md
      - explanation/doublets.md
      - explanation/totalvi.md
      - explanation/quality.md
      - explanation/performance.md
  - Development:
      - development/architecture.md
      - development/testing.md
      - development/kernels.md
      - development/gpu-checks.md
