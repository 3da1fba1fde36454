name: test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        session:
          - lint
          - docs
          - workspace
          - install
          - package(histlayer)
          - package(audiofeat)
          - package(petl-methods)
          - package(sonar-cls)
          - package(aac-caption)
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - run: uv sync --locked
      - if: matrix.session == 'package(aac-caption)'
        run: uv run aac-caption fetch --metrics meteor,spice,minilm_sim
      - if: matrix.session == 'package(sonar-cls)'
        run: command -v chromium || { sudo apt-get update -qq && sudo apt-get install -y -qq chromium-browser; }
      - run: uv run nox -s "${{ matrix.session }}"
        env:
          AUDIO_PETL_FULL_JOBS: ${{ github.event_name == 'schedule' && '1' || '' }}

  python:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.14"]
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
        with:
          python-version: ${{ matrix.python }}
      - run: uv run --locked nox -s workspace

  lowest:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
        with:
          python-version: "3.11"
      # uvx, since a runner's disk has no room for the workspace's own torch beside the oldest.
      - run: uvx nox -s lowest
