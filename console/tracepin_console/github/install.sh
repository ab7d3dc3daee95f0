#!/usr/bin/env bash
# Install tracepin into a folder of its own, and write the command that the Action's later steps run.
# That command is the user's Python with the folder on its path, so agents and assertions find the user's packages.
set -euo pipefail

fail() {
    echo "::error title=tracepin could not be installed (not a regression)::$2"
    exit "$1"
}

python=$("$INPUT_PYTHON" -I -c 'import sys; print(sys.executable); sys.exit(sys.version_info < (3, 11))') ||
    fail 2 "It needs Python 3.11 or later. Run actions/setup-python first, or name one in the input python."

home="$RUNNER_TEMP/tracepin"
wanted="$GITHUB_ACTION_PATH $python"
if [[ ! -f $home/installed || $(<"$home/installed") != "$wanted" ]]; then
    rm -rf "$home/installed" "$home/packages"
    # The user's environment may have no pip.
    "$python" -I -m venv --clear "$home/pip" || fail 2 "This Python cannot make an environment. Install python3-venv."
    "$home/pip/bin/python" -I -m pip install --quiet --disable-pip-version-check --no-user --target "$home/packages" \
        --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH" ||
        fail 4 "pip failed, and the log says why. If the package index was down, run the job again."
    echo "$wanted" >"$home/installed"
fi

# shellcheck disable=SC2016  # these are expanded when the command runs
printf '#!/usr/bin/env bash\nPYTHONPATH=%q${PYTHONPATH:+:$PYTHONPATH} exec %q -P -m tracepin_console.github "$@"\n' \
    "$home/packages" "$python" >"$home/step"
chmod +x "$home/step"
echo "step=$home/step" >>"$GITHUB_OUTPUT"
