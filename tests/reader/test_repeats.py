"""A run reads the same whether its calls are events, repeats, or totals of what the size cap dropped."""

import jobs
import pytest
import reproducing
import simulator
import viewers
from repeating import CAPPED, SHORT, STEPS, WHOLE, record


def pick(rows, *keys):
    return sorted(([row[key] for key in keys] for row in rows), key=str)


def figures(work):
    (summary,) = work.json("summary")
    (memory,) = work.json("memory")
    ops, kernels = work.json("ops"), work.json("kernels")
    copies = {key: [value["calls"], value["bytes"]] for key, value in memory["copies"].items()}
    return {
        "functions": pick(summary["functions"], "function", "calls", "errors"),
        "ops": sorted(
            (reproducing.essence(row) | {"calls": row["calls"], "ns": row["device_ns"]} for row in ops), key=str
        ),
        "kernels": pick(kernels, "name", "launches", "device_ns", "configurations", "launched_by"),
        "lines": pick(work.json("lines"), "line", "launches", "device_ns", "allocated_bytes", "live_bytes"),
        "memory": [memory[key] for key in ("peak_bytes", "live_bytes", "allocations", "failed")],
        "copies": [copies, memory["pageable_copies"]["bytes"]],
        "steps": sum(row["steps"] for row in work.json("steps")),
    }


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return record(tmp_path_factory.mktemp("whole"), WHOLE)


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    return record(tmp_path_factory.mktemp("short"), SHORT)


@pytest.mark.parametrize("env", [SHORT, SHORT | CAPPED, WHOLE | CAPPED], ids=["short", "short, capped", "capped"])
def test_the_figures_of_a_run_are_the_same(tmp_path, whole, env):
    work, expected = record(tmp_path, env), figures(whole)
    assert expected["steps"] == STEPS and len(expected["ops"]) == 4
    assert (work.json("summary")[0]["dropped_calls"] > 0) == ("GPUTRACE_MAX_SIZE" in env)
    assert figures(work) == expected
    held = {row["step"]: row["live_bytes"] for row in whole.json("steps")}
    assert all(row["live_bytes"] == held[row["step"]] for row in work.json("steps") if not row["estimated"])


def test_estimates_cover_every_untimed_launch_capped_or_not(tmp_path):
    for name, cap in (("whole", {}), ("capped", CAPPED)):
        work = record(tmp_path / name, SHORT | cap | {"GPUTRACE_TIMING": "sampled"})
        (kernel,) = (row for row in work.json("kernels") if row["name"] == "scale(float*)")
        assert (kernel["launches"], kernel["timed_launches"], kernel["source"]) == (STEPS, STEPS, "sampled")
        assert all(row["timed_calls"] == row["calls"] for row in work.json("ops"))
        assert kernel["device_ns"] >= 0.9 * 4000 * STEPS


def test_repeats_have_the_nesting_lines_and_streams_of_whole_calls(whole, short):
    def outline(work):
        calls = work.json("calls", "--exclude", "*Desc*,*Layout*")
        names = {call["id"]: call["function"] for call in calls}
        return [
            (call["function"], names.get(call["parent_id"]), call.get("kernel"), bool(call.get("stream")))
            + (call["status"], call["device"], (call["site"] or {}).get("line"))
            for call in calls
        ]

    assert outline(short) == outline(whole)


def test_a_repeat_has_the_shapes_of_its_descriptors_and_no_address_of_another_call(short):
    calls = short.calls("cudnnSoftmaxForward")
    assert [call["args"]["xDesc"]["dims"][1] for call in calls] == [3, 4] * (STEPS // 2)
    late = calls[STEPS // 2]["args"]
    assert [late["x"], late["alpha"], late["handle"], late["xDesc"]["handle"]] == [None] * 4
    assert calls[-1]["args"]["alpha"] == 1 and calls[-1]["args"]["x"]
    operation = short.calls("cublasLtMatmul")[STEPS // 2]["args"]["computeDesc"]
    assert (operation["CUBLASLT_MATMUL_DESC_EPILOGUE"], operation["CUBLASLT_MATMUL_DESC_BIAS_POINTER"]) == (4, None)


@pytest.mark.parametrize("function", ["cudnnSoftmaxForward", "cublasLtMatmul", "cublasSgemm_v2", "cudaMemcpyAsync"])
def test_a_repeat_can_be_reproduced_with_buffers_of_its_own(short, function):
    call = short.calls(function)[STEPS // 2]
    own = reproducing.build(short, "--call", call["id"])
    assert own.run(env=simulator.settings(own)).returncode == 0, reproducing.source(own)
    assert "buffers of their own" in " ".join(reproducing.source(own).replace(" * ", " ").split())
    assert simulator.violations(own) == []
    keys = "op", "shape", "algorithm"
    assert all(row in pick(short.json("ops"), *keys) for row in pick(own.json("ops"), *keys))
    assert len(own.calls(function)) == 1


def test_a_few_late_steps_are_as_in_a_whole_trace(whole, short):
    def late(work):
        window = "--steps", f"{STEPS - 710}-{STEPS - 11}"
        (memory,) = work.json("memory", *window)
        ops, kernels = work.json("ops", *window), work.json("kernels", *window)
        numbers = [row["step"] for row in work.json("steps", *window)]
        return (
            pick(ops, "shape", "calls", "device_ns"),
            pick(kernels, "name", "launches"),
            memory["live_bytes"],
            numbers,
        )

    assert late(short) == late(whole) and late(whole)[3] == list(range(STEPS - 710, STEPS - 10))


@pytest.mark.parametrize("env", [SHORT, SHORT | CAPPED], ids=["whole", "capped"])
def test_the_steps_of_a_window_have_the_figures_that_they_have_in_the_run(tmp_path, env):
    # The pauses are longer than what is read around a window.
    pause = f"if (i == {STEPS - 60} || i == {STEPS - 20}) usleep(300000);"
    work = record(tmp_path, env, f"start(); for (int i = 0; i < {STEPS}; i++) {{ step(i); {pause} }}")
    rows = work.json("steps")[-25:]
    first = rows[0]["step"]
    assert work.json("steps", "--steps", f"{first}-{first + 10}") == rows[:11]
    assert work.json("steps", "--steps", f"{first + 20}-{first + 24}") == rows[20:]
    long = max(rows, key=lambda row: row["host_ns"])
    assert work.json("steps", "--steps", long["step"], "--until", f"{long['start_ns'] + 1000}ns") == [long]


def test_repeats_end_on_the_timeline(tmp_path):
    work = record(tmp_path, SHORT, "start(); for (int i = 0; i < 20; i++) step(i);")
    slices = [each for each in viewers.timeline(work)["slices"] if each["track"]["kind"] == "thread"]
    assert [each["depth"] for each in slices if each["name"] == "cublasLtMatmul"] == [0] * 20


def test_a_crash_shows_the_latest_setters(tmp_path):
    body = "start(); for (int i = 0; i < 100; i++) step(i); activate(3, 0); raise(SIGSEGV);"
    (crash,) = record(tmp_path, SHORT, body, status=-11).json("crash")
    *_, create, shape, use, destroy = crash["last_calls"]
    assert [call["function"][5:10] for call in (create, shape, use, destroy)] == ["Creat", "SetTe", "Softm", "Destr"]
    assert (shape["args"]["c"], shape["id"], shape["start_ns"], shape["duration_ns"]) == (3, None, None, None)
    assert use["args"]["xDesc"]["dims"] == [2, 3, 8, 8]


def test_a_wild_handle_is_a_suspect_after_many_repeats(tmp_path):
    body = "start(); for (int i = 0; i < 100; i++) step(i); dnn = (void *)0xbad0; activate(3, 0);"
    work = record(tmp_path, SHORT, body, status=-11)
    (crash,) = work.json("crash")
    assert [(each["argument"], each["kind"]) for each in crash["suspects"]] == [("handle", "never_created")]
    assert reproducing.build(work).run().returncode == -11


@pytest.mark.parametrize("env", [{}, {"GPUTRACE_MAX_SIZE": "4M"}], ids=["the reader's bound", "the table's"])
def test_the_costliest_operation_comes_after_many_shapes(work, env):
    body = """cublasHandle_t handle; void *p; float one = 1; cublasCreate(&handle), cudaMalloc(&p, 1 << 28);
        for (int n = 1; n <= 17000; n++) cublasSgemm(handle, 0, 0, 16, n, 16, &one, p, 16, p, 16, &one, p, 16);
        for (int i = 0; i < 30000; i++) cublasSgemm(handle, 0, 0, 99, 99, 99, &one, p, 99, p, 99, &one, p, 99);"""
    jobs.record(work, body, env=env)
    rows = work.json("ops")
    assert (rows[0]["n"], sum(row["calls"] for row in rows)) == (99, 47000)
    # In a full table, the first few hundred calls of a kind have to show that it is costly.
    assert 30000 - rows[0]["calls"] in range(256 if env else 1)
    assert any(row["n"] is None and "…17000" in row["shape"] for row in rows)
    assert ("room for" if env else "too many distinct") in work.gputrace("ops").stderr


def test_the_costliest_kernel_comes_after_many_others(work):
    body = """static char stubs[17001], names[17001][16]; static long fat[4];
        void **binary = __cudaRegisterFatBinary(fat);
        for (int i = 0; i <= 17000; i++) {
            sprintf(names[i], "k%d", i);
            __cudaRegisterFunction(binary, stubs + i, names[i], names[i], -1, 0, 0, 0, 0, 0);
            for (int j = 0; j < (i < 17000 ? 1 : 2000); j++)
                cudaLaunchKernel(stubs + i, (dim3){1, 1, 1}, (dim3){1, 1, 1}, 0, 0, 0);
        }"""
    jobs.record(work, body)
    launches = {row["name"]: row["launches"] for row in work.json("kernels")}
    assert (launches["k17000"], sum(launches.values())) == (2000, 19000) and launches["(further kernels)"] > 0


@pytest.mark.parametrize("env", [WHOLE, SHORT, SHORT | CAPPED], ids=["whole", "short", "capped"])
@pytest.mark.parametrize("leaks", [True, False])
def test_a_leak_of_events_is_told_from_a_pool(work, env, leaks):
    creation = "cudaEventCreate(&event);"
    pool, each = ("", creation) if leaks else (f"for (int i = 0; i < 60000; i++) {creation}", "")
    body = f"cudaEvent_t event; {pool} for (int i = 0; i < 60000; i++) {{ {each} launch(0), cudaDeviceSynchronize(); }}"
    jobs.record(work, body, env=env)
    titles = [finding["title"] for finding in work.json("diagnose") if finding["id"] == "handle-leak"]
    assert ["60,000 of its handles" in title for title in titles] == [True] * leaks
