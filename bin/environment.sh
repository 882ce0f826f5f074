# Sourced by the launchers, with `root` set. `prepare EXTRAS` makes sure that $venv holds this
# checkout with those extras, at the versions in constraints.txt. It installs only on a change.

venv="$root/.venv"

prepare() {
    stamp="$venv/ready-${1:-plain}"
    wanted="$root $(cat "$root/pyproject.toml" "$root/bin/constraints.txt" | cksum)"
    is_ready && return
    python=$(find_python)
    mkdir -p "$venv"
    # Commands that start together take turns. The lock is the shell's, and so dies with it.
    exec 9>>"$venv/lock"
    "$python" -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'
    is_ready || install "$1"
    exec 9>&-
}

is_ready() {
    [ -x "$venv/bin/python" ] && [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]
}

find_python() {
    for name in python3 python3.14 python3.13 python3.12 python3.11; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    echo "greenroom: needs Python 3.11 or later on the PATH." >&2
    exit 1
}

install() {
    echo "greenroom: setting up $venv, which takes about a minute." >&2
    if ! {
        "$python" -m venv "$venv" &&
            "$venv/bin/python" -m pip install --constraint "$root/bin/constraints.txt" \
                --editable "$root${1:+[$1]}"
    } </dev/null >"$venv/install.log" 2>&1; then
        tail -n 15 "$venv/install.log" >&2
        echo "greenroom: the set-up failed. $venv/install.log has all of its output." >&2
        exit 1
    fi
    echo "$wanted" >"$venv/ready-plain"
    echo "$wanted" >"$stamp"
}
