"""`gputrace libs`."""

from synthetic import Trace


def process(work, pid):
    trace = Trace(pid=pid)
    trace.note("library", id=0, name="libcudnn.so.9", path="/opt/libcudnn.so.9.1.0", version="9.1.0")
    for load, name in enumerate(["libcudnn.so.9.1", "libcudnn.so.9", "libcudnn.so.8"]):
        trace.note("load", id=load, name=name, requested_by="/opt/plugin.so", search=["default /usr/lib"])
        result = {"library": 0} if name == "libcudnn.so.9" else {"error": f"{name}: no such file"}
        trace.note("load_result", load=load, **result)
    trace.write(work.traces)


def test_what_processes_share_is_one_row(work):
    process(work, 1), process(work, 2)
    rows = {row["name"]: row for row in work.json("libs")}
    loaded, failed = rows["libcudnn.so.9"], rows["libcudnn.so.8"]
    assert len(rows) == 3 and {row["processes"] for row in rows.values()} == {2}
    assert (loaded["version"], loaded["requested_by"], loaded["error"]) == ("9.1.0", "/opt/plugin.so", None)
    assert (failed["path"], failed["error"]) == (None, "libcudnn.so.8: no such file")
    assert failed["search"] == [{"source": "default", "path": "/usr/lib"}]


def test_a_probe_is_folded_but_another_major_version_is_not(work):
    process(work, 1)
    text = work.gputrace("libs").stdout
    assert text.startswith("1 GPU library loaded; 1 load failed.")
    assert "libcudnn.so.8: no such file" in text and "libcudnn.so.9.1: no such file" not in text
    assert "libcudnn.so.9.1: no such file" in work.gputrace("libs", "--all").stdout
