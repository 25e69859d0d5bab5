# Leave-one-site-year-out on the whole library. If a job runs out of time, run it again.
name: Full protocol

on:
  workflow_dispatch:
    inputs:
      model:
        description: The network to benchmark
        type: choice
        options: [cnn, animal-spot, koogu, fcn]
        default: cnn
      profile:
        description: How long to train (paper is too long for animal-spot and koogu)
        type: choice
        options: [quick, standard, paper]
        default: standard

permissions:
  contents: read

concurrency: protocol-${{ inputs.model }}-${{ inputs.profile }}

env:
  MODEL: ${{ inputs.model }}
  PROFILE: ${{ inputs.profile }}
  WHALEBENCH_LIBRARY_URL: ${{ vars.WHALEBENCH_LIBRARY_URL }}
  LIBRARY_MD5: ${{ vars.LIBRARY_MD5 }}
  PIP_NO_CACHE_DIR: "1" # The library needs the disk space.

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    outputs:
      site-years: ${{ steps.list.outputs.site-years }}
      version: ${{ steps.version.outputs.version }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install .
      - id: hours
        shell: bash # which fails if any command of a pipe does
        run: python book/protocol.py hours --model "$MODEL" --profile "$PROFILE" | tee -a "$GITHUB_STEP_SUMMARY"
      - id: list
        run: |
          site_years=$(python book/protocol.py site-years)
          echo "site-years=$site_years" >> "$GITHUB_OUTPUT"
      # Checkpoints and finished folds are used again only with the same package and data.
      - id: version
        run: echo "version=$(git rev-parse HEAD:whalebench_nb)-$LIBRARY_MD5" >> "$GITHUB_OUTPUT"

  fold:
    needs: plan
    runs-on: ubuntu-latest
    timeout-minutes: 360 # protocol.py stops after 330, which leaves time to save the checkpoint.
    strategy:
      fail-fast: false
      matrix:
        site-year: ${{ fromJSON(needs.plan.outputs.site-years) }}
    env:
      SITE_YEAR: ${{ matrix.site-year }}
      CACHE_KEY: fold-${{ inputs.model }}-${{ inputs.profile }}-${{ matrix.site-year }}-${{ needs.plan.outputs.version }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install .
      - id: checkpoint
        uses: actions/cache/restore@v5
        with:
          path: runs/fold
          key: ${{ env.CACHE_KEY }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ${{ env.CACHE_KEY }}-
      - id: train
        run: python book/protocol.py fold "$SITE_YEAR" --model "$MODEL" --profile "$PROFILE" --out runs/fold
      - if: always() && steps.train.outcome != 'skipped'
        uses: actions/cache/save@v5
        with:
          path: runs/fold
          key: ${{ steps.checkpoint.outputs.cache-primary-key }}
      - uses: actions/upload-artifact@v6
        with:
          name: fold-${{ matrix.site-year }}
          path: runs/fold
          overwrite: true

  detector:
    needs: plan
    runs-on: ubuntu-latest
    timeout-minutes: 360
    env:
      CACHE_KEY: detector-${{ inputs.profile }}-${{ needs.plan.outputs.version }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install .
      - id: checkpoint
        uses: actions/cache/restore@v5
        with:
          path: runs/detector
          key: ${{ env.CACHE_KEY }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ${{ env.CACHE_KEY }}-
      - id: train
        run: python book/protocol.py detector --profile "$PROFILE" --out runs/detector/model
      - if: always() && steps.train.outcome != 'skipped'
        uses: actions/cache/save@v5
        with:
          path: runs/detector
          key: ${{ steps.checkpoint.outputs.cache-primary-key }}
      - uses: actions/upload-artifact@v6
        with:
          name: fcn-model
          path: runs/detector/model
          overwrite: true

  build:
    needs: fold
    runs-on: ubuntu-latest
    timeout-minutes: 180
    env:
      WHALEBENCH_CACHE: ${{ github.workspace }}/runs/cache
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install .
      - uses: actions/download-artifact@v7
        with:
          pattern: fold-*
          path: runs/folds
      - id: gather
        run: python book/protocol.py gather runs/folds --out runs/protocol
      - uses: actions/upload-artifact@v6
        with:
          name: run
          path: runs/protocol
          overwrite: true
      # The results come from the folds. The chapters that show audio take it from the sample.
      - uses: actions/cache/restore@v5
        with:
          path: runs/cache/library
          key: library-110h-${{ hashFiles('whalebench_nb/datasets/download.py') }}-${{ vars.WHALEBENCH_LIBRARY_URL }}
      - id: book
        run: make book RUN=runs/protocol LIBRARY_HOURS=110
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html

  deploy:
    if: github.ref == 'refs/heads/main'
    needs: build
    permissions:
      contents: write
      pages: write
      id-token: write
    uses: ./.github/workflows/deploy.yml
