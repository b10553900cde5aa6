"""NVML's events cover the whole card, so an Xid explains a failure only if its kind and its time fit."""

import pytest
from diagnosing import finding
from synthetic import EXIT
from synthetic_job import MS, Job


def fault(work, xids, status=700):
    """The Xids are by the step before which they are noted. The wait of step 50 fails."""

    def body(job, number):
        for xid in xids.get(number, []):
            job.trace.note("xid", at=job.lane.time, device=0, number=xid)
        if number < 50:
            job.step(20 * MS)
        elif number == 50:
            job.launch(None, name="bad"), job.pause(10**9)
        elif number == 51:
            job.lane.call("cudaDeviceSynchronize", status=status)
        else:
            job.lane.call("cudaGetDeviceCount", 0, at=job.lane.time + 5 * 10**9)

    job = Job()
    job.trace.ending = (EXIT, 1)
    job.run(work, body, 54)


@pytest.mark.parametrize(
    ("xids", "status", "is_hardware"),
    [
        ({51: [48]}, 700, True),
        ({52: [63, 79, 43]}, 719, True),
        ({10: [31], 52: [48]}, 700, True),
        ({10: [48]}, 700, False),
        ({10: [94], 52: [31]}, 700, False),
        ({52: [63]}, 700, False),
        ({52: [92]}, 700, False),
        ({52: [31, 119]}, 700, False),
        ({53: [79]}, 700, False),
        ({52: [94]}, 710, False),
    ],
    ids=str,
)
def test_only_a_harmful_xid_at_the_time_of_the_fault_blames_the_card(work, xids, status, is_hardware):
    fault(work, xids, status)
    found = finding(work, "device-fault", *(f"Xid {xid}" for each in xids.values() for xid in each))
    assert ("hardware" in str(found), "another card" in found["fix"]) == (is_hardware, is_hardware)
    assert ("kernel bad" in found["title"]) != is_hardware


@pytest.mark.parametrize("noted", [10, 49])
def test_an_old_xid_does_not_explain_a_failed_call(work, noted):
    def body(job, number):
        job.step(20 * MS)
        if number == noted:
            job.trace.note("xid", at=job.lane.time, device=0, number=79)
        if number == 49:
            job.lane.call("cudaSetDevice", 0, status=46)

    job = Job()
    job.trace.ending = (EXIT, 1)
    job.run(work, body, 50)
    assert ("another card" in finding(work, "call-failed", "Xid 79")["fix"]) == (noted == 49)
