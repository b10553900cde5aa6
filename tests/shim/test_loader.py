"""However a program reaches a GPU function, it behaves as it does untraced and the call is recorded once."""

import re

import pytest
from stand_ins import DECLARATIONS, QUIET, RPATH, devices, program, runtime

PLUGIN = DECLARATIONS + "int enter(int device) { return cudaSetDevice(device) + 1; }"
ENTER = """static int enter(const char *name, int mode, int device) {
    void *plugin = dlopen(name, mode);
    if (!plugin) { puts(dlerror()); exit(9); }
    return ((int (*)(int))dlsym(plugin, "enter"))(device);
}"""
GONE = 'printf("gone: %d\\n", !dlopen("libcudart.so.12", RTLD_LAZY | RTLD_NOLOAD));'


def host(work, main, *flags, before=""):
    """Builds `app` without linking it to any GPU library."""
    text = f"{DECLARATIONS}{ENTER}{before}\nint main() {{ {main}; return 0; }}"
    work.compile("app", text, "-Wl,-rpath,$ORIGIN:$ORIGIN/lib", *flags)


@pytest.mark.parametrize(
    "flags",
    ["-Wl,-z,lazy", "-Wl,-z,now,-z,relro", "-fno-plt", "-no-pie -fno-pie", "-Wl,--hash-style=sysv", "-pg -no-pie"],
)
def test_linked_program(work, flags):
    program(work, "cudaSetDevice(1); cudaSetDevice(2)", *flags.split())
    work.run_both_ways()
    assert devices(work) == [1, 2]


def test_address_taken_in_a_program_that_is_not_position_independent(work):
    main = """setter volatile direct = cudaSetDevice, looked_up = dlsym(RTLD_DEFAULT, "cudaSetDevice");
              direct(1); looked_up(2); printf("%d\\n", direct == looked_up)"""
    program(work, main, "-no-pie", "-fno-pie")
    work.run_both_ways()
    assert devices(work) == [1, 2]


def test_relro_is_protected_again(work):
    main = """char line[512]; FILE *maps = fopen("/proc/self/maps", "r"); cudaSetDevice(1);
              while (fgets(line, sizeof line, maps)) if (strstr(line, "/app\\n")) printf("%.4s\\n",
                  strchr(line, ' ') + 1)"""
    program(work, main, "-Wl,-z,now,-z,relro")
    work.run_both_ways()


@pytest.mark.parametrize("name", ["./plugin.so", "plugin.so", "$ORIGIN/plugin.so"])
@pytest.mark.parametrize("mode", ["RTLD_NOW", "RTLD_LAZY", "RTLD_LAZY | RTLD_GLOBAL", "RTLD_LAZY | RTLD_DEEPBIND"])
def test_plugin(work, name, mode):
    work.library("plugin.so", PLUGIN, *runtime(work))
    host(work, f'enter("{name}", {mode}, 3)')
    work.run_both_ways()
    assert devices(work) == [3]
    (library,) = work.json("libs")
    assert library["requested_by"].endswith("/plugin.so")


@pytest.mark.parametrize("name", ["./plugin.so", "plugin.so"])
@pytest.mark.parametrize(("plugin_flag", "program_flag"), [("-nostartfiles", "-O1"), ("-O1", "-pg -no-pie")])
def test_plugin_that_does_not_announce_itself(work, name, plugin_flag, program_flag):
    work.library("plugin.so", PLUGIN, *runtime(work), plugin_flag)
    host(work, f'enter("{name}", RTLD_NOW, 3)', *program_flag.split())
    work.run_both_ways()
    assert devices(work) == [3]


BODIES = {
    "constructor": (
        "__attribute__((constructor)) static void early(void) { cudaSetDevice(7); } int enter(int d) { return 0; }"
    ),
    "table in data": "setter table[] = {cudaSetDevice}; int enter(int d) { return table[0](d); }",
    "default scope": 'int enter(int d) { return ((setter)dlsym(RTLD_DEFAULT, "cudaSetDevice"))(d); }',
    "next in scope": 'int enter(int d) { return ((setter)dlsym(RTLD_NEXT, "cudaSetDevice"))(d); }',
    "own dlopen": """int enter(int d) {
        return ((setter)dlsym(dlopen("libcudart.so.12", RTLD_NOW), "cudaSetDevice"))(d); }""",
    # The loader's lock is held all the while, and the loader binds a lazy slot without it.
    "thread of a constructor": """static void *work(void *unused) { cudaSetDevice(7); return NULL; }
        __attribute__((constructor)) static void early(void) {
            pthread_t thread; pthread_create(&thread, NULL, work, NULL); pthread_join(thread, NULL); }
        int enter(int d) { return 0; }""",
}


@pytest.mark.parametrize("mode", ["RTLD_LAZY", "RTLD_NOW | RTLD_DEEPBIND"])
@pytest.mark.parametrize("body", BODIES)
def test_route_inside_a_plugin(work, body, mode):
    work.library("plugin.so", DECLARATIONS + BODIES[body], "-Wl,--no-as-needed", *runtime(work))
    host(work, f'enter("./plugin.so", {mode}, 7)')
    work.run_both_ways(timeout=20)
    assert devices(work) == [7]


def test_first_calls_from_many_threads_at_once(work):
    before = """static pthread_barrier_t barrier;
        static void *work(void *unused) { pthread_barrier_wait(&barrier); cudaSetDevice(1); return NULL; }"""
    main = """pthread_t threads[16]; pthread_barrier_init(&barrier, NULL, 16);
        for (int i = 0; i < 16; i++) pthread_create(&threads[i], NULL, work, NULL);
        for (int i = 0; i < 16; i++) pthread_join(threads[i], NULL)"""
    program(work, main, "-Wl,-z,lazy", before=before, source="int cudaSetDevice(int d) { return usleep(20000); }")
    work.run_both_ways()
    assert len({call["tid"] for call in work.calls("cudaSetDevice")}) == 16


def test_lazy_slot_binds_to_a_later_provider_and_keeps_it_loaded(work):
    runtime(work)
    work.library("plugin.so", PLUGIN)
    main = f"""void *plugin = dlopen("./plugin.so", RTLD_LAZY);
        void *provider = dlopen("libcudart.so.12", RTLD_NOW | RTLD_GLOBAL);
        setter call = dlsym(plugin, "enter");
        call(1); dlclose(provider); call(2); dlclose(plugin); {GONE}"""
    host(work, main)
    assert work.run_both_ways().stdout.endswith("gone: 1\n")
    assert devices(work) == [1, 2]


def test_lazy_slot_that_is_never_called_keeps_nothing_loaded(work):
    runtime(work)
    work.library("plugin.so", PLUGIN)
    main = f"""void *provider = dlopen("libcudart.so.12", RTLD_NOW | RTLD_GLOBAL);
        dlopen("./plugin.so", RTLD_LAZY); dlclose(provider); {GONE}"""
    host(work, main)
    assert work.run_both_ways().stdout == "gone: 1\n"


def test_lazy_slot_without_a_provider_dies_in_the_loader(work):
    work.library("plugin.so", PLUGIN)
    host(work, 'enter("./plugin.so", RTLD_LAZY, 1)')
    assert "undefined symbol: cudaSetDevice" in work.run_both_ways(status=127).stderr


@pytest.mark.parametrize("binding", ["lazy", "now"])
def test_another_interposer_of_the_same_function_stays_in_front(work, binding):
    wrapper = 'int cudaSetDevice(int d) { return ((setter)dlsym(RTLD_NEXT, "cudaSetDevice"))(d + 100); }'
    other = work.library("other.so", DECLARATIONS + wrapper)
    program(work, "cudaSetDevice(1)", f"-Wl,-z,{binding}")
    work.run_both_ways(preload=[other])
    assert devices(work) == [101]


def test_looked_up_pointers_are_stable_versioned_and_known_to_dladdr(work):
    runtime(work)
    main = """void *library = dlopen("libcudart.so.12", RTLD_LAZY);
        setter plain = dlsym(library, "cudaSetDevice"), versioned = dlvsym(library, "cudaSetDevice", "libcudart.so.12");
        Dl_info info; dladdr(plain, &info);
        printf("%d %d %s %s\\n", plain == versioned, !dlvsym(library, "cudaSetDevice", "libcudart.so.13"),
               info.dli_fname, info.dli_sname);
        plain(1); versioned(2)"""
    host(work, main)
    work.run_both_ways()
    assert devices(work) == [1, 2]


def test_errno_and_dlerror_are_the_programs_own(work):
    main = """
        #define SHOW { int old = errno; char *e = dlerror(); printf("%d %s %d\\n", old, e ?: "-", errno); }
        errno = 0; SHOW;
        dlopen("libcudnn_nowhere.so.9", RTLD_NOW); errno = 0; cudaSetDevice(1); SHOW; SHOW;
        dlopen("./libcublas.so.12", RTLD_NOW); SHOW;
        dlopen("libcudnn_nowhere.so.9", RTLD_NOW); dlsym(RTLD_DEFAULT, "puts"); errno = 0; SHOW;
        dlsym(RTLD_DEFAULT, "cudaMalloc"); SHOW;
        dlsym(RTLD_NEXT, "cudaMalloc"); SHOW;
        dlopen("libcudnn_nowhere.so.9", RTLD_NOW); dlclose(dlopen("libm.so.6", RTLD_NOW)); errno = 0; SHOW"""
    program(work, main, "-Wl,-z,lazy")
    work.run_both_ways()


def test_absent_symbols_stay_absent(work):
    host(
        work,
        'printf("%d %d\\n", !cudaFree, !dlsym(RTLD_DEFAULT, "cuInit"))',
        before="int cudaFree() __attribute__((weak));",
    )
    assert work.run_both_ways().stdout == "1 1\n"
    assert not work.traces.exists()


def test_undefined_symbol_fails_the_load_and_is_recorded(work):
    work.library("plugin.so", PLUGIN, *runtime(work))
    runtime(work, "int cudaFree(void *p) { return 0; }")
    host(work, 'enter("./plugin.so", RTLD_NOW, 1)')
    work.run_both_ways(status=9)
    assert any(re.search("symbol:? cudaSetDevice", library["error"] or "") for library in work.json("libs"))


def test_dlopen_searches_the_callers_runpath(work):
    work.library("private/deep/libcudart.so.12", QUIET)
    body = """int enter(int d) {
        void *library = dlopen("libcudart.so.12", RTLD_NOW);
        return library == dlopen("$ORIGIN/deep/libcudart.so.12", RTLD_NOW) &&
               ((setter)dlsym(library, "cudaSetDevice"))(d); }"""
    work.library("private/plugin.so", DECLARATIONS + body, "-Wl,--enable-new-dtags,-rpath,$ORIGIN/deep")
    host(work, 'enter("./private/plugin.so", RTLD_NOW, 4)')
    work.run_both_ways()
    assert work.calls("cudaSetDevice")[0]["library"].endswith("private/deep/libcudart.so.12")


@pytest.mark.parametrize("unload", [False, True])
def test_two_runtimes_in_turn(work, unload):
    for major in (12, 13):
        work.library(f"plugin{major}.so", PLUGIN, *runtime(work, major=major))
    close = "dlclose(plugin);" if unload else ""
    main = f"""for (int i = 0; i < 6; i++) {{
        void *plugin = dlopen(i % 2 ? "./plugin13.so" : "./plugin12.so", RTLD_LAZY);
        ((setter)dlsym(plugin, "enter"))(i); {close} }} {GONE}"""
    host(work, main)
    work.run_both_ways()
    assert [call["library"][-2:] for call in work.calls("cudaSetDevice")] == ["12", "13"] * 3


def test_loading_in_many_threads_while_calling(work):
    link = runtime(work, QUIET)
    for index in range(4):
        work.library(f"plugin{index}.so", PLUGIN, *link)
    before = """static void *work(void *name) {
        for (int i = 0; i < 200; i++) {
            void *plugin = dlopen(name, i % 2 ? RTLD_LAZY : RTLD_NOW);
            ((setter)dlsym(plugin, "enter"))(i); dlclose(plugin); }
        return NULL; }"""
    main = """char *names[] = {"./plugin0.so", "plugin1.so", "./plugin2.so", "plugin3.so"}; pthread_t threads[4];
        for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, work, names[i]);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL)"""
    host(work, main, before=before)
    work.run_both_ways()
    assert sorted(devices(work)) == sorted(list(range(200)) * 4)


def test_dispatcher_makes_one_record_and_data_is_left_alone(work):
    work.library("lib/libcudnn_graph.so.9", "size_t cudnn_graph_version = 0x90c00;")
    part = "extern size_t cudnn_graph_version; int cudnnDestroy(void *h) { return cudnn_graph_version != 0x90c00; }"
    work.library("lib/libcudnn_ops.so.9", part, "lib/libcudnn_graph.so.9", "-Wl,-rpath,$ORIGIN")
    forward = """int cudnnDestroy(void *h) {
        return ((int (*)(void *))dlsym(dlopen("libcudnn_ops.so.9", RTLD_LAZY), "cudnnDestroy"))(h); }"""
    work.library("lib/libcudnn.so.9", forward, "-Wl,-rpath,$ORIGIN")
    work.compile("app", "int cudnnDestroy(void *); int main() { return cudnnDestroy(0); }", "lib/libcudnn.so.9", RPATH)
    work.run_both_ways()
    assert [call["function"] for call in work.json("calls")] == ["cudnnDestroy"]
    assert {library["name"]: library["version"] for library in work.json("libs")}["libcudnn_graph.so.9"] == "9.12.0"


def test_frameworks_forwarder_is_not_the_library(work):
    runtime(work)
    forward = (
        'int cudaSetDevice(int d) { return ((setter)dlsym(dlopen("./lib/libcudart.so.12", 1), "cudaSetDevice"))(d); }'
    )
    work.library("framework.so", DECLARATIONS + forward)
    host(work, "cudaSetDevice(2)", "framework.so")
    work.run_both_ways()
    (call,) = work.json("calls")
    assert call["library"].endswith("/libcudart.so.12")


def test_library_renamed_by_a_wheel(work):
    library = work.library("lib/libcudart-0123abcd.so.11.0", QUIET)
    host(work, "cudaSetDevice(5)", library)
    work.run_both_ways()
    assert devices(work) == [5]


def test_driver_lookups_pick_the_right_form(work):
    driver = """
        int cuMemFree(unsigned p) { return 0; }
        int cuMemFree_v2(uint64_t p) { return 0; }
        static int hidden_wait(void *stream) { return 0; }
        static int novel(void) { return 42; }
        int cuGetProcAddress_v2(const char *name, void **found, int version, uint64_t flags, int *status) {
            *found = !strcmp(name, "cuMemFree") ? (version < 3020 ? (void *)cuMemFree : cuMemFree_v2)
                   : !strcmp(name, "cuGetProcAddress") ? (void *)cuGetProcAddress_v2
                   : !strcmp(name, "cuStreamSynchronize") ? (void *)hidden_wait
                   : !strcmp(name, "cuNovel") ? (void *)novel : NULL;
            return 0;
        }"""
    work.library("lib/libcuda.so.1", driver)
    main = """int (*look)(const char *, void **, int, uint64_t, int *), (*f)(uint64_t);
        look = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
        look("", &f, 0, 0, NULL); look("cuGetProcAddress", &look, 12000, 0, NULL);
        look("cuMemFree", &f, 2000, 0, NULL); f(1);
        look("cuMemFree", &f, 12000, 0, NULL); f(1ull << 40);
        look("cuStreamSynchronize", &f, 12000, 2, NULL); f(0);
        look("cuStreamSynchronize", &f, 99000, 0, NULL); f(0);
        look("cuNovel", &f, 12000, 0, NULL); printf("%d\\n", f(0));
        look("cuInit", &f, 12000, 0, NULL); printf("%p\\n", f)"""
    host(work, main)
    work.run_both_ways()
    calls = [call for call in work.json("calls") if call["function"] != "cuGetProcAddress_v2"]
    assert [call["function"] for call in calls] == ["cuMemFree", "cuMemFree_v2", "cuStreamSynchronize_ptsz"]
    assert calls[1]["args"]["dptr"] == hex(1 << 40)
