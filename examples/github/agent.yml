# Gate changes to an agent's code, on two suites. Copy this to .github/workflows/, and see docs/ci.md.
name: Agent gate

on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        suite: [support, billing]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: pip install -r requirements.txt
      - uses: OWNER/tracepin@COMMIT
        with:
          suite: tests/${{ matrix.suite }}.json
          args: --agent app:answer
          baseline-ref: ${{ github.base_ref }}
          paths: |
            app/
            prompts/
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
