# Fill the baseline cache on the default branch, where every pull request can read it. See docs/ci.md.
name: Warm the prompt gate

on:
  push:
    branches: [main]
    paths: [prompts/support.txt, tests/support.json, tracepin.yaml]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  warm:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: OWNER/tracepin@COMMIT
        with:
          suite: tests/support.json
          args: --old-template prompts/support.txt --max-calls 20000
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
