title: whalebench
author: The whalebench developers
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [".*", _build, data, dist, run, runs, tests, whalebench_nb]

execute:
  # Anything but `force` misses a change in the package.
  execute_notebooks: force
  # papermill has run these already.
  exclude_patterns: ["book/folds/*"]
  timeout: 600
  stderr_output: remove

parse:
  myst_enable_extensions: [colon_fence]

sphinx:
  config:
    # Without these, a cell that raises is a mere warning.
    nb_execution_raise_on_error: true
    nb_execution_show_tb: true
    myst_heading_anchors: 3
    html_static_path: [book/_static]
    html_css_files: [book.css]
