site_name: Leastwise
site_description: Linear regression for Python and the command line
strict: true
# So that the site also opens from a folder, with no server.
use_directory_urls: false
hooks: [scripts/site_hooks.py]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.tabs, toc.integrate]

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            force_inspection: true
            heading_level: 3
            inherited_members: true
            filters: ["!^_"]
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false

nav:
  - Start:
      - index.md
      - choosing.md
      - Tutorial: guides/tutorial.md
      - reference/coming-from.md
  - Guides:
      - Predict:
          - guides/learning.md
          - guides/reports.md
          - guides/forecasts.md
          - guides/selection.md
          - guides/exporting.md
      - Explain:
          - guides/experiments.md
          - guides/groups.md
          - guides/panels.md
          - guides/instruments.md
          - guides/time.md
          - guides/functions.md
          - guides/papers.md
      - Beyond a straight line:
          - guides/curves.md
          - guides/robust.md
          - guides/weights.md
          - guides/many-fits.md
      - In the laboratory:
          - guides/calibration.md
          - guides/constraints.md
          - guides/spectra.md
  - Reference:
      - reference/api.md
      - reference/python.md
      - reference/command-line.md
      - reference/formulas.md
      - reference/files.md
      - reference/plots.md
      - reference/reports.md
      - reference/exports.md
      - reference/saved-models.md
      - reference/scale.md
      - reference/sklearn.md
      - examples/README.md
      - CHANGELOG.md
  - Methods:
      - methods/least-squares.md
      - methods/predictions.md
      - methods/validation.md
      - methods/learning.md
      - methods/time.md
      - methods/groups.md
      - methods/robust.md
      - methods/accuracy.md
      - methods/benchmarks.md
      - methods/architecture.md
