"""NVTX ranges, from NVIDIA's own headers."""

import jobs
import pytest
import viewers

TOOL = r"""
static int tool_push(const char *text) { printf("the tool saw %s\n", text); return 0; }
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
    NvtxFunctionTable table; unsigned size;
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)tool_push;
    return 1;
}"""


def ranges(timeline):
    return [(item["name"], item["depth"]) for item in timeline["slices"] if item["track"]["name"] == "NVTX"]


def test_every_form_is_on_the_timeline(work):
    body = """
        nvtxDomainHandle_t domain = nvtxDomainCreateA("mine");
        nvtxEventAttributes_t plain = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
            .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = "attributes"}, registered = plain;
        registered.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
        registered.message.registered = nvtxDomainRegisterStringA(domain, "registered");
        printf("%d\\n", nvtxRangePushA("narrow")); system("env | grep ^NVTX");
        nvtxRangePushW(L"wide"); nvtxRangePushEx(&plain); nvtxDomainRangePushEx(domain, &registered);
        nvtxRangeId_t first = nvtxRangeStartA("first"), second = nvtxRangeStartA("second");
        nvtxMarkA("mark"); launch(0);
        nvtxRangeEnd(first); nvtxRangeEnd(second);
        nvtxDomainRangePop(domain); nvtxRangePop(); nvtxRangePop(); nvtxRangePop(); nvtxRangePop();
        nvtxRangePushA("left open");"""
    jobs.build(work, body)
    work.run_both_ways()
    timeline = viewers.timeline(work)
    nested = [("narrow", 0), ("wide", 1), ("attributes", 2), ("registered", 3)]
    assert ranges(timeline) == [*nested, ("first", 0), ("second", 0), ("left open", 0)]
    assert [item["name"] for item in timeline["instants"]] == ["mark"]


@pytest.mark.parametrize("timing", ["cupti", "events"])
def test_ops_and_kernels_group_by_the_innermost_range(work, timing):
    body = """
        pthread_t thread;
        multiply(8);
        for (int i = 0; i < 2; i++) {
            nvtxRangePushA("step"); launch(0);
            nvtxRangePushA("forward"); multiply(8); launch(0); launch(0); nvtxRangePop();
            nvtxRangePushA("backward"); pthread_create(&thread, 0, worker, 0); pthread_join(thread, 0); nvtxRangePop();
            nvtxRangePop();
        }
        cudaDeviceSynchronize();"""
    worker = "static void *worker(void *unused) { cudaFree(0); multiply(8); multiply(8); return 0; }"
    jobs.record(work, body, worker, env={"GPUSIM_KERNELS": "*:1ms", "GPUTRACE_TIMING": timing})
    ops = {op["range"]: (op["calls"], round(op["device_ns"] / 1e6)) for op in work.json("ops", "--by-range")}
    assert ops == {None: (1, 1), "forward": (2, 2), "backward": (4, 4)}
    kernels = [row for row in work.json("kernels", "--by-range") if row["name"] == "scale(float*)"]
    assert {row["range"]: (row["launches"], round(row["device_ns"] / 1e6)) for row in kernels} == {
        "step": (2, 2),
        "forward": (4, 4),
    }
    assert [op["calls"] for op in work.json("ops")] == [7]
    assert "backward" in work.gputrace("ops", "--by-range").stdout
    assert "forward" in work.gputrace("kernels", "--by-range").stdout


def test_registered_names_take_bounded_memory(work):
    body = """
        nvtxDomainHandle_t domain = nvtxDomainCreateA("mine");
        nvtxEventAttributes_t named = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
            .messageType = NVTX_MESSAGE_TYPE_REGISTERED};
        char name[64]; launch(0);
        for (int i = 0; i <= 500000; i++) {
            sprintf(name, "step %d", i % 500000);
            named.message.registered = nvtxDomainRegisterStringA(domain, name);
            if (i >= 499999) nvtxDomainMarkEx(domain, &named);
            if (i % 500000 == 0) system("awk '/RssAnon/ { print $2 }' /proc/$PPID/status");
        }"""
    jobs.build(work, body)
    before, after = map(int, work.run().stdout.split())
    assert after - before < 3 << 10
    assert [item["name"] for item in viewers.timeline(work)["instants"]] == ["(too many registered names)", "step 0"]


def test_a_pause_leaves_ranges_balanced(work):
    body = """
        launch(0); nvtxRangePushA("outer"); nvtxRangePushA("ends in the pause"); puts("ready"); getchar();
        nvtxRangePop(); nvtxRangePushA("starts in the pause"); puts("ready"); getchar();
        nvtxRangePop(); nvtxRangePushA("after"); nvtxRangePop(); nvtxRangePop();"""
    jobs.build(work, body)
    with jobs.running(work) as job:
        for command in ("pause", "resume"):
            job.stdout.readline()
            work.gputrace(command)
            job.stdin.write("\n")
        assert job.wait() == 0
    assert ranges(viewers.timeline(work)) == [("outer", 0), ("ends in the pause", 1), ("after", 1)]


@pytest.mark.parametrize("way", ["variable", "linked"])
def test_another_tool_keeps_nvtx(work, way):
    body = 'launch(0); nvtxRangePushA("step"); nvtxRangePop();'
    if way == "variable":
        tool = work.library("libtool.so", "#include <nvtx3/nvToolsExt.h>" + TOOL, *jobs.simulator.flags())
        jobs.build(work, body)
    else:
        jobs.build(work, "InitializeInjectionNvtx2_fnptr = InitializeInjectionNvtx2;" + body, TOOL)
    done = work.run_both_ways(env={"NVTX_INJECTION64_PATH": tool} if way == "variable" else None)
    assert done.stdout == "the tool saw step\n"
    assert ranges(viewers.timeline(work)) == []
