name: test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    # Dependencies are unpinned, so a weekly run detects a release that breaks the package.
    - cron: "17 4 * * 1"

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: .ci/run

  # The tests need onnxruntime and, through cvxpy, OSQP, which have no wheels for 3.15.
  # The package itself needs neither.
  demo:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - run: make demo PYTHON=python3.15
