# Gate changes to a prompt. Copy this to .github/workflows/, and see docs/ci.md.
name: Prompt gate

# No `paths:` here: a required check that never starts blocks the merge. The input `paths` skips the run instead.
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
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: OWNER/tracepin@COMMIT
        with:
          suite: tests/support.json
          args: --template prompts/support.txt --blame --max-calls 20000
          baseline-ref: ${{ github.base_ref }}
          paths: prompts/support.txt
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
