site_name: mvakit
site_description: Multivariate analysis for particle and astroparticle physics
use_directory_urls: false  # so that the site can be read from a folder, without a server
hooks: [docs/site_hooks.py]  # finds the pages, and fills the reference

theme: readthedocs

validation:
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight: {use_pygments: false}  # the theme colours the code
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: ["docs/site_hooks.py:CompletedDocstrings"]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
