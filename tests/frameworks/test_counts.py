"""The trace of real PyTorch holds exactly the calls that the simulated stack received."""

import re
from collections import Counter

import pytest
import simulator

REGISTRATION = re.compile(r"__cuda(Register|Unregister|InitModule)\w*")
# What the shim may ask for itself, unrecorded: facts about devices and memory, versions, and chosen algorithms.
SHIMS_QUERIES = re.compile(
    r"cuDriverGetVersion|cuDevice(Get\w*|TotalMem\w*)|cuMemGetInfo\w*|cuCtxGet\w+|cu(Func|Kernel)Get(Name|Param\w+)"
    r"|cuStream(IsCapturing|GetCaptureInfo_v2)|cuThreadExchangeStreamCaptureMode|\w+Get(Cudart)?Version(_v2)?|\w+GetProperty"
    r"|cudnnBackend(GetAttribute|(Create|Destroy)Descriptor)|cublasLtMatmulAlgoConfigGetAttribute"
    r"|cublasLtLoggerSet(Mask|File|Callback)|cuLogs(Current|DumpToMemory)"
)


def without_registration(counts):
    return Counter({name: count for name, count in counts.items() if not REGISTRATION.fullmatch(name)})


@pytest.mark.parametrize(
    ("workload", "env"),
    [("train.py", {}), ("zoo.py", {}), ("zoo.py", {"TORCH_CUDNN_V8_API_DISABLED": 1}), ("graphs.py", {})],
    ids=["train", "zoo", "zoo-legacy", "graphs"],
)
def test_counts_equal_the_simulators(work, workload, env):
    plain = simulator.run_pytorch(work, workload, traced=False, env=env)
    untraced = simulator.report(work)
    traced = simulator.run_pytorch(work, workload, env=env | {"GPUTRACE_TIMING": "off", "GPUTRACE_RECORD": "all"})
    report = simulator.report(work)
    assert traced.stdout == plain.stdout
    assert simulator.violations(work) == []

    calls = work.json("calls")
    for nested, key in ((False, "calls"), (True, "internal_calls")):
        recorded = without_registration(Counter(call["function"] for call in calls if bool(call["depth"]) == nested))
        # The untraced run holds none of the shim's queries, so it has to match to the last call.
        assert recorded == without_registration(untraced[key])
        unrecorded = without_registration(report[key]) - recorded
        assert [name for name in unrecorded if not SHIMS_QUERIES.fullmatch(name)] == []
        assert recorded <= Counter(report[key])

    (summary,) = work.json("summary")
    assert summary["dropped_calls"] == 0
    totals = {row["function"]: row["calls"] for row in summary["functions"]}
    assert without_registration(totals) == without_registration(Counter(call["function"] for call in calls))
