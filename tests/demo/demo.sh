#!/bin/sh
# Traces a small program on real cuDNN, crashes it, and reproduces the crash. It needs no GPU.
#   demo.sh BUILD_FOLDER CUDA_FOLDER WORK_FOLDER
set -eu

here=$(cd "$(dirname "$0")" && pwd)
PATH=$(cd "$1" && pwd):$PATH
cuda=$(cd "$2" && pwd)
mkdir -p "$3"
cd "$3"
rm -rf gputrace-out
unset GPUTRACE_DIR GPUTRACE_RUN GPUTRACE_QUIET
# shellcheck disable=SC3045 # Every shell in use has -c.
ulimit -c 0

step() {
    printf '\n=== %s\n' "$1"
}

compile() {
    ${CC:-cc} -g -O2 -Wall "$1" -o "$2" -isystem "$cuda/include" -L"$cuda/lib" -lcudnn \
        -Wl,--disable-new-dtags,-rpath,"$cuda/lib"
}

# Shows a command, runs it, and insists on its exit status.
expect() {
    wanted=$1
    shift
    printf '$ %s\n' "$*"
    status=0
    "$@" 2>&1 || status=$?
    if [ "$status" != "$wanted" ]; then
        echo "The demo expected exit status $wanted, and got $status." >&2
        exit 1
    fi
}

segfault=139
compile "$here/convolution.c" convolution

step "1. Trace a small program that describes a convolution to real cuDNN"
expect 0 gputrace run -- ./convolution
echo
expect 0 gputrace summary

step "2. Let it pass cuDNN a handle that it never created"
expect $segfault env LD_PRELOAD="$(dirname "$(command -v gputrace)")/libgputrace.so" ./convolution --crash

step "3. Ask what happened"
expect 1 gputrace diagnose
echo
expect 0 gputrace crash

step "4. Turn the crash into a stand-alone program"
echo '$ gputrace repro > repro.c'
gputrace repro >repro.c
sed -n '/^int main/,$p' repro.c

step "5. Build that program, and watch it crash in the same function"
compile repro.c repro
expect $segfault gputrace run -- ./repro
gputrace crash --json | grep -q '"function":"cudnnGetConvolutionBackwardFilterWorkspaceSize"'

printf '\nThe programs and their traces are in %s.\n' "$PWD"
