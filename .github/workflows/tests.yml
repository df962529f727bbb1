# The systems that `.ci/run` does not cover: macOS, and the newest Python.
name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: macos-latest, python: "3.11"}
          - {os: macos-latest, python: "3.x"}
          - {os: ubuntu-latest, python: "3.x"}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          check-latest: true
      - name: GNU sed and setsid, which some tests' own scripts use
        if: runner.os == 'macOS'
        run: |
          brew install gnu-sed util-linux
          sudo mkdir -p /usr/local/bin
          sudo ln -sf "$(brew --prefix gnu-sed)/bin/gsed" /usr/local/bin/sed
          sudo ln -sf "$(brew --prefix util-linux)/bin/setsid" /usr/local/bin/setsid
      - name: The demo
        run: scripts/demo --once
      - name: The tests that need only Python and git
        run: scripts/test -m "not (agents or browser or containers or gitea or kubernetes or network or specs or ssh or upgrade)"
