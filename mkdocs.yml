site_name: relaxkit
site_description: Semidefinite relaxations with proven bounds and feasible points

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Gallery: gallery.md
  - Modelling:
      - Relaxations: relaxations.md
      - Polynomials: polynomials.md
      - Ready-made models: models.md
      - Bounds: bounds.md
      - Solvers: solvers.md
      - Ground truth: ground-truth.md
  - Learning:
      - Labelling a table: tables.md
      - Cutting graphs: graphs.md
      - Estimators: estimators.md
  - Files and commands:
      - Command line: command-line.md
      - Formats: formats.md
      - Saving and loading: storage.md
  - Reference:
      - Models and results: reference/modelling.md
      - Ready-made models and estimators: reference/learning.md
      - Files, studies and plots: reference/tools.md
  - Benchmarks: benchmarks.md
  - Architecture: architecture.md

not_in_nav: /examples/
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: readthedocs
  highlightjs: false

hooks: [docs/site_pages.py]

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false

validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
