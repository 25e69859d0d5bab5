format: jb-book
root: book/intro
parts:
  - caption: The benchmark
    chapters:
      - file: book/the-folds
        sections:
          - glob: book/folds/*
      - file: book/results
      - file: book/real-recordings
  - caption: Reference
    chapters:
      - file: book/reference/commands
      - file: book/reference/python
      - file: book/reference/data
      - file: book/reference/protocol
      - file: book/reference/simulation
      - file: book/reference/formats
      - file: book/reference/performance
      - file: book/reference/contributing
