"""Branch targets, signed return addresses, long vectors and large pages, as on Grace."""

import signal

import crashing
from crashing import symbols
from harness import BUILD
from stand_ins import DECLARATIONS, QUIET, RPATH, devices, program, runtime, total

GUARDED_SHIM = BUILD / "aarch64-bti/libgputrace.so"
PROTECTED = "-mbranch-protection=standard"
GUARDED = [PROTECTED, "-nostartfiles", "-Wl,-z,force-bti"]


def test_guarded_shim_between_guarded_libraries(work):
    body = 'int enter(int d) { return cudaSetDevice(d) + ((setter)dlsym(RTLD_NEXT, "cudaSetDevice"))(d + 1) + 7; }'
    work.library("plugin.so", DECLARATIONS + body, *runtime(work, QUIET, flags=GUARDED), *GUARDED, "-Wl,-z,lazy")
    main = 'int main() { return ((setter)dlsym(dlopen("./plugin.so", RTLD_LAZY), "enter"))(3); }'
    work.compile("app", DECLARATIONS + main, PROTECTED)
    assert work.run(traced=False, preload=[GUARDED_SHIM]).returncode == 7
    assert devices(work) == [3, 4]


def test_branch_targets_are_really_enforced(work):
    main = 'cudaSetDevice(0); ((setter)((char *)dlsym(RTLD_DEFAULT, "cudaSetDevice") + 4))(1)'
    program(work, main)
    assert work.run().returncode == 0
    assert work.run(traced=False, preload=[GUARDED_SHIM]).returncode == -signal.SIGILL
    assert devices(work) == [0]


def test_backtrace_through_signed_frames(work):
    work.library(crashing.LIBRARY, crashing.WAYS + crashing.RUNTIME, PROTECTED)
    source = """
        __attribute__((noinline)) static int inner(int n) { char own[n]; return cudaSetDevice(SEGV) + puts(own); }
        __attribute__((noinline)) static int outer(int n) { return n ? inner(n) + 1 : 0; }
        static void mine(int number) { _exit(5); }
        int main(int argc) { signal(SIGSEGV, mine); return outer(argc) + 1; }"""
    work.compile("app", crashing.WAYS + source, crashing.LIBRARY, RPATH, PROTECTED)
    # Not the guarded shim: Debian's libgcc has no landing pads, and only -z force-bti makes a linker overlook that.
    assert work.run().returncode == 5
    (crash,) = work.json("crash")
    assert symbols(crash)[:4] == ["cudaSetDevice", "inner", "outer", "main"]
    assert {"x0", "x30", "sp", "pc"} <= set(crash["registers"])


def test_processor_without_these_extensions(work):
    crash = crashing.die(work, "int main() { return cudaSetDevice(SEGV) + 1; }", env={"QEMU_CPU": "cortex-a57"})
    assert symbols(crash)[:2] == ["cudaSetDevice", "main"]


def test_long_vectors_survive_a_handler_that_changes_stacks(work):
    """They do not fit the usual signal frame."""
    source = """static char *page; static unsigned char lanes[256];
        static void mine(int number) { mprotect(page, 4096, PROT_WRITE); __asm__("mov z20.b, 0"); }
        int main() {
            page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            cudaSetDevice(FINE), signal(SIGSEGV, mine);
            __asm__ volatile("index z20.b, 0, 1; strb wzr, [%0]; str z20, [%1]" :: "r"(page), "r"(lanes) : "memory");
            printf("%d", lanes[255]); }"""
    crashing.build(work, source, "-march=armv8.2-a+sve")
    assert work.run_both_ways(env={"QEMU_CPU": "max,pauth-impdef=on,sve-default-vector-length=256"}).stdout == "255"


def test_pages_of_64_kib(work):
    main = """printf("%ld", sysconf(_SC_PAGESIZE)), fflush(stdout);
        for (int i = 0; i < 50000; i++) cudaSetDevice(FINE);
        return cudaSetDevice(SEGV) + 1;"""
    crashing.build(work, f"int main() {{ {main} }}", "-Wl,-z,now,-z,relro")
    # qemu's SVE loads go on checking pages of 4 KiB.
    large_pages = {"QEMU_PAGESIZE": 65536, "QEMU_CPU": "cortex-a57"}
    assert work.run_both_ways(status=-signal.SIGSEGV, env=large_pages).stdout == "65536"
    assert total(work)["calls"] == 50001
    assert symbols(work.json("crash")[0])[:2] == ["cudaSetDevice", "main"]
