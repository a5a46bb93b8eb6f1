name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, ubuntu-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install bubblewrap, and let it make user namespaces
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install crewd
        id: install
        run: python -m venv .venv && .venv/bin/pip install -e '.[test]'
      - name: Self-test
        run: .venv/bin/crewctl doctor --self-test
      # Also after a failed self-test: a first run on a Mac should show all that is wrong.
      - name: Test suite
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: .venv/bin/pytest -n auto
