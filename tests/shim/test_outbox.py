"""Once CUDA has started, a thread of the tracer's writes the full lanes. The program and the trace do not show it."""

import copy
import signal
import struct

import pytest
import synthetic
import timed

SLOT_SIZE, SLOT_OUTBOX, COMMITTED_OFFSET = 64 << 10, 5, 56
BEFORE = r"""
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <sched.h>
#include <sys/resource.h>
void calls(long count) { while (count--) OK(cudaSetDevice(0)); }
void start(void) { launch("quick", 0); usleep(200000); }
void starve_other_threads(void) {
    cpu_set_t one; CPU_ZERO(&one); CPU_SET(sched_getcpu(), &one);
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        int id = atoi(task->d_name);
        if (id) sched_setaffinity(id, sizeof one, &one);
        if (id && id != getpid()) sched_setscheduler(id, SCHED_IDLE, &(struct sched_param){0});
    }
}
const char *trace(void) {
    static glob_t found; char pattern[4096];
    sprintf(pattern, "%s/*.gtrace", getenv("GPUTRACE_DIR")); glob(pattern, 0, 0, &found);
    return found.gl_pathv[0];
}
"""


def outbox(work):
    """Whether each of its slots in the newest trace holds a lane."""
    data = max(work.traces.glob("*.gtrace"), key=lambda path: path.stat().st_mtime_ns).read_bytes()
    slots = [at for at in range(SLOT_SIZE, len(data), SLOT_SIZE) if data[at + 4] == SLOT_OUTBOX]
    if not slots:
        pytest.skip("this kernel gives no thread descriptors of its own, so there is no outbox")
    return [struct.unpack_from("Q", data, at + COMMITTED_OFFSET)[0] != 0 for at in slots]


def count(work):
    return {row["function"]: row["calls"] for row in timed.summary(work)["functions"]}["cudaSetDevice"]


@pytest.mark.parametrize("cap", ["0", "4M"])
def test_a_kill_loses_no_lane_that_waits(work, cap):
    timed.build(work, "start(); starve_other_threads(); calls(atol(argv[1])); raise(SIGKILL)", BEFORE)
    for calls in range(2_000_000, 2_030_000, 3_000):
        timed.run(work, "off", str(calls), env={"GPUTRACE_MAX_SIZE": cap}, status=-signal.SIGKILL)
        assert count(work) == calls and bool(timed.summary(work)["dropped_calls"]) == (cap != "0")
        if any(outbox(work)):
            return
    pytest.skip("the scheduler never left a lane waiting at the kill")


def test_an_exit_leaves_nothing_waiting(work):
    timed.build(work, "start(); starve_other_threads(); calls(20000)", BEFORE)
    timed.run(work, "off")
    assert not any(outbox(work)) and count(work) == 20_000


def test_the_programs_descriptors_keep_their_numbers_and_are_not_held_open(work):
    main = r"""
    int ends[2]; char byte; pipe2(ends, O_NONBLOCK); start(); close(ends[1]);
    for (int i = 0; i < 300000; i++) { calls(1); if (dup(0) != ends[1]) return 1; close(ends[1]); }
    if (read(ends[0], &byte, 1) != 0) return 2"""
    timed.build(work, main, BEFORE)
    timed.run(work, "off")
    assert outbox(work) and count(work) == 300_000


@pytest.mark.parametrize("timing", ["off", "cupti"])
def test_a_program_that_ends_by_pthread_exit_keeps_its_output(work, timing):
    """The thread that ends last runs exit, and flushes the streams with the descriptors that it has."""
    timed.build(work, 'start(); calls(20000); printf("buffered"); pthread_exit(0)', BEFORE)
    assert timed.run(work, timing, env={"GPUTRACE_NVML": 0}).stdout == "buffered"
    assert count(work) == 20_000


def test_memory_that_runs_out_does_not_fill_the_file_with_places(work):
    main = """struct rlimit limit; getrlimit(RLIMIT_AS, &limit); start(); calls(1);
    setrlimit(RLIMIT_AS, &(struct rlimit){0, limit.rlim_max}); calls(100000);
    setrlimit(RLIMIT_AS, &limit); calls(100000)"""
    timed.build(work, main, BEFORE)
    timed.run(work, "off")
    assert len(outbox(work)) <= 4 and count(work) + timed.summary(work)["lost_calls"] == 200_001


def test_threads_keep_the_order_of_their_calls(work):
    before = """#include <cudnn.h>
    void *numbered(void *unused) {
        cudnnHandle_t dnn; OK(cudnnCreate(&dnn));
        for (long i = 1; i <= 30000; i++) cudnnSetStream(dnn, (cudaStream_t)(i << 8));
        return 0;
    }"""
    timed.build(work, "start(); on_threads(4, numbered)", BEFORE + before, libraries=["cudnn"])
    timed.run(work, "off")
    streams = {}
    for call in work.calls("cudnnSetStream"):
        streams.setdefault(call["tid"], []).append(int(call["args"]["streamId"], 16) >> 8)
    assert outbox(work) and list(streams.values()) == [list(range(1, 30_001))] * 4


@pytest.mark.parametrize(
    ("accident", "words"),
    [
        ("truncate(trace(), 0)", "cut short"),
        ("unlink(trace())", "is gone"),
        ("setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 16, 1 << 16})", "file-size limit"),
    ],
)
def test_a_failure_is_told_once_and_harms_nothing(work, accident, words):
    timed.build(work, f"start(); calls(50000); {accident}; calls(200000)", BEFORE)
    done = work.run("./app", env={"GPUTRACE_TIMING": "off"})
    assert done.returncode == 0 and done.stderr.count(words) == 1, done.stderr


def test_an_idle_job_lets_go_of_its_deleted_trace(work):
    is_mapped = 'system("grep -q gtrace /proc/$PPID/maps") == 0'
    main = f"""start(); calls(50000); printf("%d", {is_mapped}); unlink(trace());
        for (int i = 0; i < 200 && {is_mapped}; i++) usleep(100000);
        printf("%d", {is_mapped}); calls(50000)"""
    timed.build(work, main, BEFORE)
    done = work.run("./app", env={"GPUTRACE_TIMING": "off"})
    assert (done.returncode, done.stdout, done.stderr.count("is gone")) == (0, "10", 1)


def test_a_cut_that_only_the_writer_meets_is_told_too(work):
    """The file loses the outbox while a lane waits there, and keeps the header and the program's lane."""
    before = f"""
    long waiting_place(int file) {{
        char kind; long committed;
        for (long at = {SLOT_SIZE}; pread(file, &kind, 1, at + 4) == 1; at += {SLOT_SIZE})
            if (kind == {SLOT_OUTBOX} && pread(file, &committed, 8, at + {COMMITTED_OFFSET}) == 8 && committed)
                return at;
        return 0;
    }}"""
    main = """start(); starve_other_threads();
    int file = open(trace(), O_RDWR); long place = 0;
    for (int i = 0; i < 20000 && !(place = waiting_place(file)); i++) calls(10);
    if (place) ftruncate(file, place), puts("cut");
    usleep(300000); calls(50000)"""
    timed.build(work, main, BEFORE + before)
    done = work.run("./app", env={"GPUTRACE_TIMING": "off"})
    if not done.stdout and done.returncode == 0:
        pytest.skip("no lane was ever seen waiting in an outbox")
    assert done.returncode == 0 and done.stderr.count("cut short") == 1, done.stderr


def test_a_reader_that_is_overtaken_shows_no_hole(work):
    """It has copied the lane in its first block, and only later the outbox, where it missed the second."""
    trace = synthetic.Trace()
    lane = trace.lane()
    lane.call("cudaSetDevice", 0)
    copied = copy.copy(lane)
    for device in (1, 2):
        lane.flush(None)
        lane.call("cudaSetDevice", device)
    place = bytearray(lane.slot())
    place[4] = SLOT_OUTBOX
    trace.lanes = [copied]
    path = trace.write(work.traces)
    path.write_bytes(path.read_bytes() + place)
    assert [call["args"]["device"] for call in work.calls("cudaSetDevice")] == [0]
