"""A framework's job in a folder that earlier traces have filled."""

import json

import simulator

JOB = """import runpy, sys, torch
sys.path.insert(0, "{workloads}")
sys.argv = ["train.py", "--steps", "30"]
runpy.run_path("{workloads}/train.py", run_name="__main__")
torch.empty(1 << 40, device="cuda")
"""


def test_a_late_failure_still_has_its_line(work, on_tmpfs):
    (work.path / "job.py").write_text(JOB.format(workloads=simulator.WORKLOADS))
    (python, _), options = simulator.pytorch(work, "train.py")
    job = f"LD_PRELOAD=$LD_PRELOAD:{':'.join(map(str, options['preload']))} {python} job.py || true"
    earlier = "disk/out/earlier.gtrace"
    done = on_tmpfs("size=32m", f"mkdir disk/out; head -c 13M /dev/zero >{earlier}; {job}; rm {earlier}; du -k disk")
    assert "gputrace clean" in done.stderr and "OutOfMemoryError" in done.stderr
    assert int(done.stdout.split()[-2]) < 1024
    (finding,) = [each for each in work.json("diagnose") if each["id"] != "cpu-starved"]
    assert finding["id"] == "out-of-memory" and 'job.py", "line": 5' in json.dumps(finding)
