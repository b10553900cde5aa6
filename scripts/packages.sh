#!/bin/sh
# Finds the distribution packages that a task needs.
#   packages.sh check GROUP...     names what is missing, and fails
#   packages.sh install GROUP...   installs what is missing
set -eu

# One line per need: group, package, and how to tell that it is there.
needs() {
    cat <<'LIST'
make make command:make
build gcc compiler
build libc6-dev header:stdio.h
build liblz4-dev header:lz4.h
build libxxhash-dev header:xxhash.h
build libdw-dev header:elfutils/libdwfl.h
build libiberty-dev header:libiberty/demangle.h
build libsqlite3-dev header:sqlite3.h
build libyajl-dev header:yajl/yajl_parse.h
build zlib1g-dev header:zlib.h
fetch python3 command:python3
fetch python3-venv python:ensurepip
fetch ca-certificates file:/etc/ssl/certs/ca-certificates.crt
fetch zstd command:zstd
test g++ command:g++
test gdb command:gdb
test binutils command:readelf
test libcmocka-dev header:cmocka.h
test libjemalloc-dev header:jemalloc/jemalloc.h
test tmux command:tmux
test time file:/usr/bin/time
go golang-go command:go
fuzz clang command:clang
fuzz libclang-rt-dev fuzzer
browser chromium command:chromium
sandbox runsc command:runsc
cross gcc-aarch64-linux-gnu command:aarch64-linux-gnu-gcc
cross g++-aarch64-linux-gnu command:aarch64-linux-gnu-g++
cross qemu-user-static command:qemu-aarch64-static
dist binutils command:readelf
dist-test git command:git
dist-test mandoc command:mandoc
dist-test zsh command:zsh
lint shellcheck command:shellcheck
bench uftrace command:uftrace
bench ltrace command:ltrace
bench valgrind command:valgrind
LIST
}

present() {
    what=${1#*:}
    # shellcheck disable=SC2086 # CC and CPPFLAGS hold several words.
    case $1 in
    compiler) ${CC:-cc} --version ;;
    header:*) printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$what" | ${CC:-cc} ${CPPFLAGS:-} -E - ;;
    fuzzer) test -e "$(clang --print-runtime-dir)/libclang_rt.fuzzer-$(uname -m).a" ;;
    command:*) command -v "$what" ;;
    python:*) python3 -c "import $what" ;;
    file:*) test -e "$what" ;;
    esac >/dev/null 2>&1
}

action=$1
shift
missing=$(needs | while read -r group package probe; do
    case " $* " in
    *" $group "*) present "$probe" </dev/null || printf ' %s' "$package" ;;
    esac
done)
[ -n "$missing" ] || exit 0

if [ "$action" = check ] || ! command -v apt-get >/dev/null; then
    echo "gputrace needs packages that are missing. On Debian or Ubuntu: sudo apt-get install$missing" >&2
    exit 1
fi

echo "Installing distribution packages:$missing"
as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
$as_root apt-get -qq update
# shellcheck disable=SC2086 # One word per package.
$as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends install $missing >/dev/null
