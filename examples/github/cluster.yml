# Ask a cluster for the run. The job needs no provider key and no traces. See docs/ci.md.
name: Prompt gate on the cluster

on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  gate:
    runs-on: [self-hosted, linux] # one that reaches the broker
    timeout-minutes: 70
    steps:
      - uses: actions/checkout@v7
      - uses: OWNER/tracepin@COMMIT
        with:
          suite: support
          args: --template prompts/support.txt
          baseline-ref: ${{ github.base_ref }}
          paths: prompts/support.txt
          broker: ${{ secrets.TRACEPIN_BROKER }}
