name: tracepin
description: Replay pinned production traces against a change, and fail if it made things worse.

inputs:
  suite:
    description: A suite file or a case file; with a broker, the name of a suite on the cluster.
    required: true
  args:
    description: Options of `tracepin run`, quoted as in a shell. Nothing in them is expanded.
    default: ""
  baseline-ref:
    description: The branch, tag or commit with production's template, agent or case file. It is fetched.
    default: ""
  baseline-depth:
    description: How many commits of baseline-ref to fetch into a shallow clone, to find a template's earlier versions.
    default: "500"
  paths:
    description: Git pathspecs, one per line. If none differs from the baseline, the run is skipped.
    default: ""
  name:
    description: Tells two gates on one suite apart. By default, the job's matrix values.
    default: ""
  broker:
    description: The cluster's Redis address, from a secret. Without one, the run happens in this job.
    default: ""
  working-directory:
    description: The folder with tracepin.yaml. Other paths are relative to it.
    default: .
  python:
    description: Python 3.11 or later. Agents and assertions can import its packages, and it is left unchanged.
    default: python3
  trace-text:
    description: Whether questions, answers and the judge's reasons may reach the comment, summary, log and artifact.
    default: "false"
  cache:
    description: Whether to keep baseline scores between jobs.
    default: "true"
  upload:
    description: Whether to upload the reports as an artifact.
    default: "true"
  retention-days:
    description: How many days the artifact is kept.
    default: "14"
  comment:
    description: Whether to post a comment on the pull request, and update it on later runs.
    default: "true"
  github-token:
    description: The token for the comment. It needs write access to pull requests.
    default: ${{ github.token }}
  comment-author:
    description: The login that the token posts as. Only its comments are updated.
    default: github-actions[bot]

outputs:
  verdict:
    description: pass, regression, inconclusive, skipped, misconfigured or unfinished.
    value: ${{ steps.run.outputs.verdict }}
  exit-code:
    description: 0 pass or skipped, 1 regression, 2 misconfigured, 3 inconclusive, 4 unfinished.
    value: ${{ steps.run.outputs.exit-code }}
  reports:
    description: The folder with report.md, report.html, junit.xml and report.json.
    value: ${{ steps.run.outputs.reports }}
  artifact-url:
    description: Where the uploaded reports are.
    value: ${{ steps.upload.outputs.artifact-url }}
  comment-url:
    description: The address of the comment, if one was written.
    value: ${{ steps.publish.outputs.comment-url }}

runs:
  using: composite
  steps:
    - name: Install tracepin
      id: install
      shell: bash
      env:
        INPUT_PYTHON: ${{ inputs.python }}
      run: bash "$GITHUB_ACTION_PATH/console/tracepin_console/github/install.sh"

    - name: Name the gate
      id: prepare
      shell: bash
      env:
        STEP: ${{ steps.install.outputs.step }}
        INPUT_SUITE: ${{ inputs.suite }}
        INPUT_NAME: ${{ inputs.name }}
        INPUT_MATRIX: ${{ toJSON(matrix) }}
        INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
      run: exec "$STEP" prepare

    - name: Restore the baseline cache
      if: inputs.cache == 'true' && inputs.broker == ''
      continue-on-error: true
      uses: actions/cache/restore@v6
      with:
        path: ${{ steps.prepare.outputs.cache-file }}
        key: ${{ steps.prepare.outputs.cache-prefix }}
        restore-keys: ${{ steps.prepare.outputs.cache-prefix }}

    # This step succeeds whatever the verdict, so that the cache and the reports outlive a regression.
    - name: Replay
      id: run
      shell: bash
      env:
        STEP: ${{ steps.install.outputs.step }}
        GATE: ${{ steps.prepare.outputs.gate }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_BASELINE_REF: ${{ inputs.baseline-ref }}
        INPUT_BASELINE_DEPTH: ${{ inputs.baseline-depth }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_BROKER: ${{ inputs.broker }}
        INPUT_TRACE_TEXT: ${{ inputs.trace-text }}
        INPUT_CACHE: ${{ inputs.cache }}
        INPUT_UPLOAD: ${{ inputs.upload }}
        INPUT_COMMENT: ${{ inputs.comment }}
      run: exec "$STEP" run

    - name: Save the baseline cache
      if: steps.run.outputs.cache-key != ''
      continue-on-error: true
      uses: actions/cache/save@v6
      with:
        path: ${{ steps.prepare.outputs.cache-file }}
        key: ${{ steps.run.outputs.cache-key }}

    - name: Upload the reports
      id: upload
      if: inputs.upload == 'true' && steps.run.outputs.verdict != 'skipped'
      continue-on-error: true
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.prepare.outputs.artifact }}
        path: ${{ steps.run.outputs.reports }}
        retention-days: ${{ inputs.retention-days }}
        overwrite: true

    - name: Write the summary and the comment
      id: publish
      continue-on-error: true
      shell: bash
      env:
        STEP: ${{ steps.install.outputs.step }}
        GATE: ${{ steps.prepare.outputs.gate }}
        VERDICT: ${{ steps.run.outputs.verdict }}
        ARTIFACT_URL: ${{ steps.upload.outputs.artifact-url }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_COMMENT_AUTHOR: ${{ inputs.comment-author }}
        INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
      run: exec "$STEP" publish

    - name: End with the verdict
      shell: bash
      env:
        EXIT_CODE: ${{ steps.run.outputs.exit-code }}
      run: exit "${EXIT_CODE:-4}"
