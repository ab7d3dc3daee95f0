# shellcheck shell=bash
# The set-up that the other scripts share. They source this file, which moves them to the top of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
PATH="$PWD/.venv/bin:$PATH"

fail() {
    echo "$0: $*" >&2
    exit 1
}

have() { command -v "$1" >/dev/null; }

# from_debian PACKAGE: false where there is no apt-get, or no right to use it.
from_debian() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    have apt-get || return 1
    if ((EUID != 0)); then
        have sudo || return 1
        apt=(sudo "${apt[@]}")
    fi
    echo "Installing $1 with apt-get" >&2
    [[ -n ${apt_is_updated-} ]] || "${apt[@]}" update || true # one stale source should not block the others
    apt_is_updated=yes
    "${apt[@]}" install -y --no-install-recommends "$1" >/dev/null
}

# from_conda_forge PACKAGE: into a folder of its own, so that packages never conflict.
from_conda_forge() {
    local conda
    for conda in micromamba mamba conda; do
        have "$conda" || continue
        echo "Installing $1 into .tools/ with $conda" >&2
        "$conda" create -q -y -p "$PWD/.tools/$1" --override-channels -c conda-forge "$1" >/dev/null && return
    done
    have uv || return 1
    echo "Installing $1 into .tools/ with py-rattler, conda's installer as a library" >&2
    uv run -q --no-project --with 'py-rattler==0.28.*' python - "$1" "$PWD/.tools/$1" <<'PYTHON'
import asyncio, sys
from rattler import VirtualPackage, install, solve

async def main(package, folder):
    records = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)

asyncio.run(main(*sys.argv[1:]))
PYTHON
}

# Debian keeps the Postgres server and PgBouncer off PATH; the tests look for them in the same places.
installed() { have "$1" || [[ -x /usr/sbin/$1 ]] || compgen -G "/usr/lib/postgresql/*/bin/$1" >/dev/null; }

# need PROGRAM CONDA_FORGE_PACKAGE [DEBIAN_PACKAGE]: install the program unless it is there.
need() {
    PATH="$PWD/.venv/bin:$PWD/.tools/$2/bin:$PATH"
    installed "$1" || { [[ -n ${3-} ]] && from_debian "$3"; } || from_conda_forge "$2" ||
        fail "could not install $1; put it on PATH, or install micromamba and run this again"
}

find_python() {
    local python
    for python in "$@"; do
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo "$python" && return
    done
    fail "found no Python 3.11 or newer; install one, or name it in PYTHON"
}

make_venv() {
    local python
    python=$(find_python "${PYTHON:-python3}" python3.13 python3.12 python3.11)
    # Debian's Python comes without the part that puts pip in a new environment.
    "$python" -c 'import ensurepip' 2>/dev/null ||
        from_debian "$("$python" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')" ||
        fail "$python has no ensurepip; install your system's python3-venv package"
    echo "Making .venv" >&2
    "$python" -m venv .venv
    .venv/bin/python -m pip install -q --disable-pip-version-check -c constraints.txt uv
}

# install_project PATH[EXTRAS]: always by path, since tracepin is not published. It does nothing when up to date.
install_project() {
    [[ -x .venv/bin/uv ]] || make_venv
    .venv/bin/uv pip install -q --python .venv -c constraints.txt -e "$1"
}
