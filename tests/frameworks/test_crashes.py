"""Real PyTorch, crashed by the simulator and reproduced on it."""

import pytest
import reproducing
import simulator

FORWARD_CONVOLUTIONS = 3


@pytest.mark.parametrize(
    ("nth", "thread", "statement"),
    [(2, "crashed", "model(images)"), (FORWARD_CONVOLUTIONS + 1, "main", "loss.backward()")],
    ids=["forward", "backward"],
)
def test_a_crash_points_into_the_script(work, nth, thread, statement):
    settings = {"env": {"PYTHONFAULTHANDLER": 1}, "inject": f"cudnnBackendExecute:{nth}:segv"}
    command, options = simulator.pytorch(work, "train.py", "--workers", 2, **settings)
    done = work.run(*command, **options)
    assert done.returncode == -11
    assert "Fatal Python error: Segmentation fault" in done.stderr

    (crash,) = work.json("crash")
    assert (crash["signal"], crash["call"]["function"], crash["suspects"]) == ("SIGSEGV", "cudnnBackendExecute", [])
    assert ("CONVOLUTION_FORWARD_X" in str(crash["call"]["args"])) == (thread == "crashed")
    assert (crash["python_thread"], crash["tid"] == crash["pid"]) == (thread, thread == "crashed")
    script = simulator.WORKLOADS / "train.py"
    frame = next(frame for frame in crash["python"] if frame["file"] == str(script))
    assert statement in script.read_text().splitlines()[frame["line"] - 1]
    assert f"Your code: {script}:{frame['line']}, in train_step." in work.gputrace("crash").stdout
    assert any((frame["symbol"] or "").startswith("at::native::") for frame in crash["frames"])

    own = reproducing.build(work)
    assert own.run(env=simulator.settings(own, inject="cudnnBackendExecute:1:segv")).returncode == -11
    assert own.json("crash")[0]["call"]["function"] == "cudnnBackendExecute"


@pytest.mark.parametrize(("workload", "legacy"), [("train.py", 0), ("zoo.py", 0), ("zoo.py", 1)])
def test_every_operation_makes_the_round_trip(work, workload, legacy):
    simulator.run_pytorch(work, workload, env={"TORCH_CUDNN_V8_API_DISABLED": legacy})
    operations = {row["op"] for row in reproducing.round_trip(work)}
    assert {"conv_fwd", "conv_bwd_data", "conv_bwd_filter", "matmul", "batch_norm_fwd"} <= operations
