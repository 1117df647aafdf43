site_name: msrf-graph
theme:
  name: readthedocs
  highlightjs: false  # code is coloured when the site is built
  navigation_depth: 2
use_directory_urls: false  # so the links work from the files, with no server
extra_css: [site.css]
hooks: [tools/pages.py]  # it adds the lessons to the section Course
nav:
  - Start:
      - index.md
      - concepts.md
      - equivalents.md
  - Course:
      - tutorials.md
  - Models and inference:
      - queries.md
      - backends.md
      - algorithms.md
      - past-exact.md
      - structured.md
      - networks.md
  - Learning:
      - learning.md
      - data.md
      - features.md
      - sequences.md
  - Vision tools:
      - images.md
      - detections.md
      - grouping.md
      - append.md
      - curves.md
      - collections.md
      - classifying.md
      - patterns.md
      - photographs.md
  - Extending:
      - plugins.md
      - families.md
      - architecture.md
  - Reference:
      - commands.md
      - formats.md
      - saving.md
      - benchmarks.md
      - api.md
not_in_nav: tutorials/solutions/
markdown_extensions:
  - attr_list
  - pymdownx.highlight: {noclasses: true, pygments_lang_class: true}
  - pymdownx.superfences
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., plugins]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            show_root_heading: true
            show_source: false
