name: Book

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: book-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: .ci/run

  conda:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: mamba-org/setup-micromamba@v3
        with:
          environment-file: environment.yml
      - run: python -m pytest tests/test_stored_work.py
        shell: bash -el {0}

  build:
    runs-on: ubuntu-latest
    timeout-minutes: 300
    env:
      WHALEBENCH_CACHE: ${{ github.workspace }}/runs/cache
      WHALEBENCH_LIBRARY_URL: ${{ vars.WHALEBENCH_LIBRARY_URL }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - id: sample
        uses: actions/cache/restore@v5
        with:
          path: runs/cache/library
          key: library-110h-${{ hashFiles('whalebench_nb/datasets/download.py') }}-${{ vars.WHALEBENCH_LIBRARY_URL }}
      - run: make book LIBRARY_HOURS=110 MODELS="cnn animal-spot koogu" PROFILE=standard
      # A cache entry cannot be changed later, so only a complete sample is saved.
      - if: ${{ !cancelled() && steps.sample.outputs.cache-hit != 'true' && hashFiles('runs/cache/library/*/*/download.json') != '' }}
        uses: actions/cache/save@v5
        with:
          path: runs/cache/library
          key: ${{ steps.sample.outputs.cache-primary-key }}
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html

  # This replaces a book that protocol.yml has published, unless KEEP_PUBLISHED_BOOK is "true".
  deploy:
    if: github.ref == 'refs/heads/main' && github.event_name != 'pull_request' && vars.KEEP_PUBLISHED_BOOK != 'true'
    needs: [test, conda, build]
    permissions:
      contents: write
      pages: write
      id-token: write
    uses: ./.github/workflows/deploy.yml
