#!/bin/sh
# Runs every linter. The argument is the folder that holds the pinned ones.
# shellcheck disable=SC2317 # `check` calls the functions that it is given.
set -eu
tools=$1
status=0

files() {
    find "$@" -type f -not -path '*/__pycache__/*' | sort
}

check() {
    echo "$1"
    shift
    "$@" || status=1
}

each() {
    list=$1
    shift
    echo "$list" | xargs -r -P "$(nproc)" -n 8 "$@"
}

# clang-tidy takes the files before the flags.
tidy() {
    list=$1
    shift
    echo "$list" | xargs -r -P "$(nproc)" -I FILE "$tools/clang-tidy" --quiet FILE -- -D_GNU_SOURCE -I. "$@" 2>"$noise"
}

noise=$(mktemp)
trap 'rm -f "$noise"' EXIT
sources=$(files common shim tools tests scripts packaging -name '*.c')
on_nvidia='^(tests/(sim|demo|gpu)|scripts)/|/random_job.c'
cuda12=$(python3 scripts/fetch.py cuda12)
cuda13=$(python3 scripts/fetch.py cuda13)

check clang-format each "$(files common shim tools tests scripts packaging -name '*.[ch]')" "$tools/clang-format" --dry-run -Werror
check clang-tidy tidy "$(echo "$sources" | grep -Ev "$on_nvidia|^shim/arch/|/address_runtime.c")
shim/arch/$(uname -m).c" -std=c11
check "clang-tidy, for aarch64" tidy shim/arch/aarch64.c -std=c11 --target=aarch64-linux-gnu \
    --sysroot="$(python3 scripts/fetch.py aarch64)"
[ "$(uname -m)" != x86_64 ] ||
    check "clang-tidy, for the sanitized shim" tidy tests/sanitized/address_runtime.c -std=c11 -DSHADOW_OFFSET=0x200000000000
check "clang-tidy, with NVIDIA's headers" tidy "$(echo "$sources" | grep -E "$on_nvidia")" -std=gnu11 -Itests/sim \
    -isystem "$cuda12/include" -idirafter "$cuda13/include" -DCUDA_ENABLE_DEPRECATED
check "clang-tidy, for the simulator's CUDA 13" tidy "$(echo "$sources" | grep -E '^tests/sim/(cudart|cupti)/')" \
    -std=gnu11 -Itests/sim -isystem "$cuda13/include" -DCUDA_ENABLE_DEPRECATED
check shellcheck each "$(files scripts tests packaging -name '*.sh')
.ci/run" shellcheck
check "ruff check" "$tools/ruff" check --quiet .
check "ruff format" "$tools/ruff" format --quiet --check .
check mypy env MYPYPATH=scripts "$tools/mypy" --no-error-summary scripts packaging python tools
exit $status
