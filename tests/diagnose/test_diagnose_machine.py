"""Faults that lie in the machine's own files, made in a private mount namespace where the machine allows one."""

import subprocess

import pytest
from diagnosing import build, finding, own_cudnn, place, silent
from harness import READER, fetched

UNSHARE = ["unshare", "--map-root-user", "--mount"]
pytestmark = pytest.mark.skipif(
    subprocess.run([*UNSHARE, "mount", "-t", "tmpfs", "none", "/proc/driver"], capture_output=True).returncode != 0,
    reason="this machine allows no private mounts",
)


def run_after(work, script, env=None):
    """Traces `app` once the script has changed its view of the machine."""
    return work.run(*UNSHARE, "sh", "-ec", f"{script}\nexec {READER} run -q ./app", traced=False, env=env)


def test_a_stale_loader_cache(work):
    work.library("configured/libcudnn.so.6", "int unused;")
    work.compile("app", 'int main() { return !dlopen("libcudnn.so.6", RTLD_NOW); }')
    run_after(work, 'echo "$PWD/configured" > conf; mount --bind conf /etc/ld.so.conf')
    assert finding(work, "library-not-on-path", "stale", "configured/libcudnn.so.6")["commands"] == ["sudo ldconfig"]


def test_real_cudnn_with_a_part_removed_and_no_other_in_the_cache(work):
    own_cudnn(work, "libcudnn_graph.so.9")
    place(fetched("cuda12") / "lib/libcudnn_ops.so.9", work.path / "cuda/lib64")
    env, no_cache = {"CUDA_HOME": work.path / "cuda"}, "mount --bind /dev/null /etc/ld.so.cache"
    assert run_after(work, no_cache, env).returncode != 0
    found = finding(work, "library-not-on-path", "cuda/lib64/libcudnn_ops.so.9 exists", along=["crash"])
    assert run_after(work, "\n".join([no_cache, *found["commands"]]), env).returncode == 0
    silent(work, "library-not-on-path")


CARDS = """mount -t tmpfs none /proc/driver
    for card in "03 Display" "82 Fast"; do
        set -- $card; folder=/proc/driver/nvidia/gpus/0000:$1:00.0
        mkdir -p $folder; printf 'Model: \\t\\t %s\\n' $2 > $folder/information
    done"""


def test_one_number_that_nvidia_smi_gives_to_another_card(work):
    build(work, "return use(0)")
    env = {"GPUSIM_DEVICES": "Fast:8.0:40G:82,Display:6.1:2G:03", "CUDA_VISIBLE_DEVICES": "1"}
    run_after(work, CARDS, env)
    found = finding(work, "device-order", "picked the Display", "suggests the Fast", severity="warning")
    run_after(work, "\n".join([CARDS, *found["commands"]]), env)
    silent(work, "device-order")


# Both versions of cgroups, with a limit of 100 MiB.
CGROUP = """mount -t tmpfs none /sys/fs/cgroup; mkdir /sys/fs/cgroup/memory
    for folder in /sys/fs/cgroup /sys/fs/cgroup/memory; do (
        cd $folder
        echo 104857600 | tee memory.max > memory.limit_in_bytes
        echo %d | tee memory.current > memory.usage_in_bytes
        echo "oom_kill 4" | tee memory.events > memory.oom_control
        printf 'file 0\\ntotal_cache 0\\nshmem 0\\n' > memory.stat
    ) done"""
COUNT_A_KILL = 'system("cd /sys/fs/cgroup; echo oom_kill 5 | tee memory.events memory/memory.[eo]*");'


@pytest.mark.parametrize(
    ("used", "ending", "words"),
    [
        (99 << 20, "raise(SIGKILL)", ["likely killed", "99.0 MiB were in use of a limit of 100 MiB"]),
        (50 << 20, f"{COUNT_A_KILL} raise(SIGKILL)", ["was killed", "rose by 1"]),
        (50 << 20, f"{COUNT_A_KILL} return 1", ["another process", "rose by 1"]),
    ],
)
def test_a_kill_for_lack_of_host_memory(work, used, ending, words):
    build(work, f"use(0); {ending}")
    run_after(work, CGROUP % used)
    finding(work, "host-out-of-memory", *words)


@pytest.mark.parametrize(("used", "ending"), [(50 << 20, "raise(SIGKILL)"), (99 << 20, "return 0")])
def test_a_kill_with_room_to_spare_or_a_good_end_at_the_limit(work, used, ending):
    build(work, f"use(0); {ending}")
    run_after(work, CGROUP % used)
    assert [each["id"] for each in work.json("diagnose")] == (["killed"] if "SIGKILL" in ending else [])
