# Builds the abi3 wheels and the sdist. Both go through tools/backend.py, which HiGHS's build needs.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  SMOKE_TEST: >-
    python -c "import probsvm, sklearn.datasets as d; X, y = d.load_iris(return_X_y=True);
    probsvm.PVMClassifier(decoder='lp', lp_solver='highs').fit(X, y).save('model');
    assert probsvm.load('model').score(X, y) > 0.9"

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - if: runner.os != 'Linux'
        run: rustup update stable --no-self-update
      - run: pipx run --spec "cibuildwheel>=4,<5" cibuildwheel --output-dir dist
        env:
          # The abi3 wheel of the oldest Python serves all later ones, except the free-threaded builds.
          CIBW_BUILD: cp314-*
          CIBW_SKIP: "*-musllinux_*"
          CIBW_ARCHS: auto64
          CIBW_BEFORE_ALL_LINUX: curl -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal
          CIBW_ENVIRONMENT_LINUX: PATH=$HOME/.cargo/bin:$PATH
          CIBW_ENVIRONMENT_MACOS: MACOSX_DEPLOYMENT_TARGET=11.0
          CIBW_TEST_COMMAND: ${{ env.SMOKE_TEST }}
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: rustup update stable --no-self-update
      - run: pipx run build --sdist
      - run: pip install dist/*.tar.gz
      - run: ${{ env.SMOKE_TEST }}
        working-directory: ${{ runner.temp }}
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz
