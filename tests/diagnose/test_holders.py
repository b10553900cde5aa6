"""Who holds a card in native programs: the callers of an allocator, the job's other processes, and other programs."""

import pytest
from diagnosing import finding, simulate

MIB, GIB = 1 << 20, 1 << 30

CALLERS = """
static void *grab(size_t size) { void *p; return cudaMalloc(&p, size) ? NULL : p; }
static void *get(size_t size) { return grab(size); }
static void *load_weights(size_t size) { return get(size); }
static void *init_kv_cache(size_t size) { return get(size); }
static void *make_scratch(size_t size) { return get(size); }
"""


def holders(work, row=0):
    found = work.json("memory")[row]["holders"]
    return [(each["holder"], each["site"] and each["site"]["function"], each["bytes"]) for each in found]


def test_the_callers_of_an_allocator_at_the_peak(work):
    main = """use(0); cudaFree(init_kv_cache(3 * MiB));
        for (int i = 0; i < 4; i++) load_weights(100 * MiB);
        cudaFree(make_scratch(500 * MiB));
        init_kv_cache(200 * MiB)"""
    simulate(work, main, before=CALLERS)
    assert holders(work) == [("process", "make_scratch", 500 * MIB), ("process", "load_weights", 400 * MIB)]
    assert [(each["count"], each["live_bytes"]) for each in work.json("memory")[0]["holders"]] == [
        (1, 0),
        (4, 400 * MIB),
    ]
    assert "Holders at the peak" in work.gputrace("memory").stdout and work.json("diagnose") == []


def test_every_byte_has_a_holder_at_a_failure(work):
    main = """use(0); cudaFree(make_scratch(6 * GiB));
        void *weights = load_weights(4 * GiB);
        void *more = make_scratch(5 * GiB);
        cudaFree(weights); return !more"""
    simulate(work, main, 1, before=CALLERS, devices="Shared:8.0:8G:01:1G")
    assert holders(work) == [("process", "load_weights", 4 * GIB), ("others", None, GIB)]
    found = finding(work, "out-of-memory", "4.00 GiB was allocated by load_weights", "asked for by make_scratch")
    assert found["evidence"][0].startswith("Who held the device: this process's allocations 4.00 GiB, other programs")
    assert found["site"]["function"] == "make_scratch" and "KV" not in str(found) and "Stop them" not in found["fix"]


@pytest.mark.parametrize(
    ("main", "is_to_blame"),
    [
        ("load_weights(4 * GiB); init_kv_cache(40 * GiB)", True),
        ("load_weights(4 * GiB); init_kv_cache(3 * GiB); make_scratch(2 * GiB)", True),
        ("load_weights(7 * GiB); init_kv_cache(MiB); make_scratch(2 * GiB)", False),
    ],
)
def test_a_kv_cache(work, main, is_to_blame):
    simulate(work, f"use(0); {main}; return 1", 1, before=CALLERS, devices="Small:8.0:8G")
    assert ("shorter context" in finding(work, "out-of-memory", "load_weights")["fix"]) == is_to_blame


@pytest.mark.parametrize(("device", "frees"), [(0, False), (0, True), (1, False)])
def test_another_process_of_the_job(work, device, frees):
    """The simulator's processes share no card, so the child is told what its parent holds."""
    main = f"""if (argc > 1) return use(0), !make_scratch(3 * GiB);
        use({device}); void *held = load_weights(5 * GiB);
        if ({int(frees)}) cudaFree(held);
        usleep(200000); system("GPUSIM_DEVICES=A:8.0:8G:01:6G,A:8.0:8G:02 ./app child")"""
    simulate(work, main, before=CALLERS, devices="A:8.0:8G:01,A:8.0:8G:02")
    fix = finding(work, "out-of-memory")["fix"]
    if device or frees:
        assert holders(work, 1) == [("others", None, 6 * GIB)] and "Stop them" in fix
    else:
        assert holders(work, 1) == [("ranks", None, 5 * GIB), ("others", None, GIB)] and "own processes" in fix
