name: CI
on: [push, pull_request]
permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    # The system that the tests are known to pass on, with Rust and nothing else of what they need.
    container: rust:1.95-bookworm
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with:
          # The tests build earlier releases.
          fetch-depth: 0
      - run: git config --global --add safe.directory "$PWD"
      - run: rustup component add rustfmt clippy
      - run: .ci/run
