site_name: audio-petl
strict: true
use_directory_urls: false  # so that site/index.html opens from the disk
hooks: [docs/site/pages.py]
watch: [README.md, packages]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # GitHub's anchors

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [packages/*/src]
          options:
            allow_inspection: false
            docstring_options: {warn_unknown_params: false}
            filters: ["!^_"]
            merge_init_into_class: true
            preload_modules: [audiofeat, petl_methods]
            separate_signature: true
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - README.md
  - Tutorials:
      - docs/workbench.md
      - docs/tutorials/detect.md
      - docs/tutorials/classify.md
      - docs/tutorials/caption.md
  - Guides:
      - docs/installing.md
      - docs/detecting.md
      - docs/searching.md
      - docs/surveys.md
      - docs/reviewing.md
      - docs/counting.md
      - docs/your-own-data.md
      - docs/classifying.md
      - docs/lines.md
      - docs/captioning.md
      - docs/exporting.md
      - docs/studies.md
      - docs/gpus.md
      - docs/lightning.md
  - Reference:
      - docs/glossary.md
      - docs/data-reference.md
      - docs/annotations.md
      - docs/choosing-a-method.md
      - docs/tuning-methods.md
      - docs/scores.md
      - docs/survey-reference.md
      - docs/count-method.md
      - docs/caption-reference.md
      - docs/caption-metrics.md
      - docs/outputs.md
      - docs/stored-formats.md
      - Commands:
          - commands/sonar-cls.md
          - commands/aac-caption.md
      - Python:
          - python/sonar_cls.md
          - python/aac_caption.md
          - python/petl_methods.md
          - python/audiofeat.md
          - python/histlayer.md
  - Packages:
      - packages/sonar-cls/README.md
      - packages/aac-caption/README.md
      - packages/petl-methods/README.md
      - audiofeat:
          - packages/audiofeat/README.md
          - packages/audiofeat/docs/audio.md
          - packages/audiofeat/docs/store.md
      - histlayer:
          - packages/histlayer/README.md
          - packages/histlayer/docs/reference.md
          - packages/histlayer/docs/kernel.md
          - packages/histlayer/docs/benchmark.md
  - Background:
      - docs/measurements.md
      - docs/reproducing-the-paper.md
      - docs/reproducing-the-thesis.md
      - docs/architecture.md
      - docs/releasing.md
      - CHANGELOG.md
