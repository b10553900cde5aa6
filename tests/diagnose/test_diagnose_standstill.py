"""A job that stands still on the host is a hang, whatever it waits in and whatever ends it. An idle one is not."""

import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from signal import SIGABRT, SIGALRM, SIGINT, SIGKILL, SIGTERM

import pytest
import pythons
import simulator
from diagnosing import build, simulate
from harness import READER, Workspace

STILL_SECONDS = 7.5
PYTHON = """
import asyncio, http.server, multiprocessing, os, queue, signal, socket, subprocess, threading, time
module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
cuda.cuModuleLoadData(ctypes.byref(module), b"image"), cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"step")
def step(): cuda.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, None, None, None), cuda.cuCtxSynchronize()
def steps():
    for _ in range(20): step(), time.sleep(0.005)
def beside(work, *arguments): threading.Thread(target=work, args=arguments, daemon=True).start()
def ready(): print(os.getpid(), flush=True)
def write(seconds):
    end = time.time() + seconds
    while time.time() < end: open(os.devnull, "wb").write(bytes(1 << 20)), time.sleep(0.05)
lock, fork = threading.Lock(), multiprocessing.get_context("fork")
lock.acquire(), steps()
"""
DEADLOCK = """other = threading.Lock()
def hold():
    with other: lock.acquire()  # there
beside(hold), time.sleep(0.1), ready()
other.acquire()  # here
"""
FORKED = """def load():
    lock.acquire()  # there
ready()
worker = fork.Process(target=load); worker.start(), worker.join()  # here
"""
SAVES_AT_THE_END = """def save(*_):
    step(), sys.exit(1)
signal.signal(signal.SIGTERM, save), ready()
lock.acquire()  # here
"""
WATCHDOG = """signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
beside(lambda: (signal.sigwait([signal.SIGUSR1]), os.abort()))
"""
SLEEPS = "ready(), time.sleep(99)  # here"
AT_EXIT = """def linger():
    lock.acquire()  # here
threading.Thread(target=linger).start(), ready()
"""
SERVER = """jobs = queue.Queue()
beside(http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler).serve_forever), ready()
while True: jobs.get(), step()
"""
WORKING_CHILD = (
    f"""ready(), subprocess.run([sys.executable, "-c", {pythons.OPENING + PYTHON + "while True: steps()"!r}])"""
)

WORKER = """jobs = queue.Queue()
threading.Thread(target=lambda: ([(jobs.put(i), time.sleep(0.4)) for i in range(5)], ready())).start()
while True:
    jobs.get()  # here
    steps()"""

# Name: the rest of the script or the body of main, the signal that ends it, and words of the finding.
HANGS = {
    "deadlock": (DEADLOCK, SIGTERM, "Another thread was waiting for a lock", "SIGTERM"),
    "queue": ("ready(), queue.Queue().get()  # here", SIGKILL, "waiting on a queue", "likely hung"),
    "a worker": (WORKER, SIGTERM, "either hung or had no requests"),
    "socket": ("a, b = socket.socketpair()\nready(), a.recv(1)  # here", SIGINT, "on a socket", "KeyboardInterrupt"),
    "pipe": ("ready(), os.read(os.pipe()[0], 1)  # here", SIGALRM, "on a pipe"),
    "polling": ("ready()\nwhile not os.path.exists('done'): time.sleep(0.01)  # here", SIGABRT, "deadline"),
    "spinning": ("os.nice(19), ready()\nwhile lock.locked(): pass  # here", SIGTERM, "spinning"),
    "forked": (FORKED, SIGTERM, "waiting for a forked worker", "spawn"),
    "saves at the end": (SAVES_AT_THE_END, SIGTERM, "waiting for a lock"),
    "watchdog": (WATCHDOG + "ready(), lock.acquire()  # here", signal.SIGUSR1, "SIGABRT"),
    "watchdog that kills": (WATCHDOG.replace("os.abort()", "os.kill(os.getpid(), 6)") + SLEEPS, signal.SIGUSR1),
    "alarm that aborts": ("signal.signal(signal.SIGALRM, lambda *_: os.abort())\n" + SLEEPS, SIGALRM, "SIGABRT"),
    "at exit": (AT_EXIT, SIGTERM, "waiting for another thread to end"),
    "after a long pause": ("time.sleep(3), steps(), write(2), ready()\nlock.acquire()  # here", SIGTERM, "for a lock"),
    "native lock": (
        "ready(); pthread_mutex_lock(&lock);\npthread_mutex_lock(&lock); // # here\n",
        SIGKILL,
        "for a lock",
    ),
    "native pipe": ("ready(); pipe(ends);\nread(ends[0], ends, 1); // # here\n", SIGALRM, "on a pipe"),
    "native spinning": ("nice(19); ready(); for (;;)", SIGINT, "spinning", "last GPU work was at app.c"),
}
NEAR_MISSES = {
    "working": ("ready()\nwhile True: steps()", SIGKILL),
    "recovered": ("time.sleep(5), ready()\nwhile True: steps()", SIGTERM),
    "saving": ("ready(), write(99)", SIGTERM),
    "computing": ("os.nice(19), ready()\nfor i in range(1 << 60): i += 1", SIGTERM),
    "aborts after a sleep": ("ready(), time.sleep(6)\nos.abort()", 0),
    "always slow": ("for i in range(4): steps(), i == 3 and ready(), time.sleep(1.5 if i < 3 else 99)", SIGTERM),
    "server": (SERVER, SIGTERM),
    "event loop": ("ready(), asyncio.new_event_loop().run_forever()", SIGINT),
    "prompt": ("ready(), sys.stdin.read()", SIGTERM),
    "working child": (WORKING_CHILD, SIGTERM),
    "fails after a sleep": ("ready(), time.sleep(6)\nraise ValueError", 0),
    "ends well": ("ready(), time.sleep(6)", 0),
    "suspended": ("ready(), os.kill(os.getpid(), signal.SIGSTOP)", SIGKILL),
    "native server": ("ready(); int s = socket(1, 1, 0); bind(s, &any, 2); listen(s, 1); accept(s, 0, 0)", SIGTERM),
    "native failure": ("ready(); sleep(6); return 1", 0),
}  # fmt: skip
NATIVE = """#include <sys/socket.h>
static pthread_mutex_t lock; static int ends[2]; static struct sockaddr any = {AF_UNIX};
static void ready(void) { printf("%d\\n", getpid()), fflush(stdout); }"""
OF_VERSIONS = {version: (DEADLOCK.replace("other.acquire()  # here\n", FORKED.replace("# there", "# worker")), SIGTERM)
               for version in pythons.WITH_SITES}  # fmt: skip
CASES = HANGS | NEAR_MISSES | OF_VERSIONS


def hangs_of(work):
    return [finding for finding in work.json("diagnose") if finding["id"] == "hang"]


def run_case(folder, name):
    """Returns the workspace, and the hangs that were found while it still ran."""
    source, ending, *_ = CASES[name]
    work = Workspace(folder)
    if name.startswith("native"):
        build(work, f"for (int i = 0; i < 20; i++) use(0), usleep(5000); {source}", NATIVE)
    (folder / "job.py").write_text(pythons.OPENING + PYTHON + source)
    program = (
        ["./app"] if name.startswith("native") else [pythons.path(name if name in OF_VERSIONS else "3.12"), "job.py"]
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    command = ["env", "--default-signal", READER, "run", "-q", "--", *program]
    with subprocess.Popen(command, cwd=folder, env=work.environment(), start_new_session=True, **pipes) as job:
        try:
            pid, deadline = int(job.stdout.readline()), time.monotonic() + 90
            time.sleep(STILL_SECONDS)
            while not (running := hangs_of(work)) and name not in NEAR_MISSES and time.monotonic() < deadline:
                time.sleep(1)
            if ending:
                os.kill(pid, ending)
            job.wait(60)
        finally:
            subprocess.run(["kill", "-9", "--", f"-{job.pid}"], stderr=subprocess.DEVNULL, check=False)
    return work, running


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """They mostly sleep, so all run at once."""
    simulator.require()
    [pythons.path(version) for version in OF_VERSIONS]
    folders = [tmp_path_factory.mktemp("still") for _ in CASES]
    with ThreadPoolExecutor(len(CASES)) as pool:
        return dict(zip(CASES, pool.map(run_case, folders, CASES), strict=True))


def marked(work, mark):
    """As in "job.py:7", or None."""
    file = work.path / ("app.c" if (work.path / "app.c").exists() else "job.py")
    lines = enumerate(file.read_text().splitlines(), 1)
    return next((f"{file.name}:{number}" for number, line in lines if f"# {mark}" in line), None)


@pytest.mark.parametrize("name", HANGS)
def test_a_standstill_is_a_hang(runs, name):
    work, running = runs[name]
    (finding,) = [each for each in work.json("diagnose") if each["severity"] == "error" or each["id"] == "gpu-idle"]
    assert running and (finding["id"], finding["severity"]) == ("hang", "error"), finding
    assert [word for word in HANGS[name][2:] if word not in str(finding)] == [], finding
    assert (marked(work, "here") or "") in finding["title"] and (marked(work, "there") or "") in str(
        finding["evidence"]
    )


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_what_is_no_hang(runs, name):
    work, running = runs[name]
    assert hangs_of(work) == [] and [each for each in running if each["severity"] != "note"] == []


@pytest.mark.parametrize("version", OF_VERSIONS)
def test_each_python_has_the_lines_of_its_threads_and_workers(runs, version):
    work, _ = runs[version]
    (finding,) = hangs_of(work)
    assert f"waiting for a lock or a condition at {marked(work, 'there')}" in str(finding["evidence"])
    assert marked(work, "here") in finding["title"] and f"stuck at {marked(work, 'worker')}" in finding["title"]


# The worker still runs code that its parent has freed. The parent's later strings take the place of its names.
FREED_CODE = """
source = "def load(): time.sleep(99)\\nif not os.fork(): load(), os._exit(0)"
exec(compile(source, "cell%024d" % 1, "exec"), names := {"os": os, "time": time})
names.clear(), __import__("gc").collect()
kept = ["TOKEN%023d" % number for number in range(20000)]
ready(), time.sleep(99)
"""


@pytest.mark.parametrize("version", pythons.WITH_SITES)
def test_code_that_only_a_forked_worker_still_has_is_not_read(work, version):
    simulator.require()
    (work.path / "job.py").write_text(pythons.OPENING + PYTHON + FREED_CODE)
    options = {"cwd": work.path, "env": work.environment(True), "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([pythons.path(version), "job.py"], **options) as job:
        try:
            job.stdout.readline()
            (trace,), deadline = work.traces.glob("*.gtrace"), time.monotonic() + 60
            before = trace.read_bytes().count(b"\0child=")
            while trace.read_bytes().count(b"\0child=") == before:
                assert time.monotonic() < deadline
                time.sleep(0.2)
        finally:
            os.killpg(job.pid, SIGKILL)
    assert b"TOKEN" not in trace.read_bytes()


def test_a_python_that_is_being_unloaded_during_a_look_does_no_harm(work):
    """Its code faults, as it does between the loader's unmapping and the shim's learning of that."""
    source = """unsigned long Py_Version = 0x30c00f0, PyCode_Type;
        void *PyGILState_GetThisThreadState(void) { return 0; }
        int Py_IsInitialized(void) { return *(volatile int *)8; }"""
    work.library("libpython3.12.so", source)
    simulate(work, 'if (!dlopen("./libpython3.12.so", RTLD_NOW)) return 1; use(0); sleep(3)')
