"""Real PyTorch on the timeline, in the report in a real browser, and as a job of four ranks."""

import jobs
import pytest
import simulator
import timed
import viewers
from browser import Browser
from harness import Workspace
from synthetic import Trace


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("training"))
    simulator.run_pytorch(work, "ranges.py", kernels="*conv_fwd*_w32x16x3x3*:20ms")
    return work


def open_report(browser, work, **options):
    work.gputrace("report", "-o", "report.html")
    assert (work.path / "report.html").stat().st_size < 5e6
    browser.open(work.path / "report.html", **options)
    assert browser.complaints() == []
    assert not {"undefined", "NaN", "null"} & set(browser.evaluate("document.body.innerText").split())


def test_pytorchs_ranges_and_calls_are_on_the_timeline(training):
    slices = viewers.timeline(training, "--all")["slices"]
    ranges = [(item["name"], item["depth"]) for item in slices if item["track"]["name"] == "NVTX"]
    assert ranges == [("step", 0), ("forward", 1), ("backward", 1)] * 3
    assert {item["args"]["call_id"]: item["time"] for item in slices if "call_id" in item["args"]} == {
        call["id"]: call["start_ns"] for call in training.json("calls")
    }
    convolutions = {(op["op"], op["range"]) for op in training.json("ops", "--by-range") if "conv" in op["op"]}
    assert convolutions == {("conv_fwd", "forward"), ("conv_bwd_data", "backward"), ("conv_bwd_filter", "backward")}


def test_report_of_training(browser, training):
    colours = set()
    for scheme, width in ("dark", 400), ("light", 1100):
        open_report(browser, training, scheme=scheme, width=width)
        colours.add(browser.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert browser.evaluate("document.documentElement.scrollWidth") == width
    assert len(colours) == 2
    assert (
        " ".join(browser.texts("h2"))
        == "Findings Time Steps Timeline Lines Layers Memory Operations Kernels Functions Libraries"
    )
    assert f"{training.json('summary')[0]['calls']:,}" in browser.texts(".figures b")
    assert browser.texts("#time th")[0] == "idle" and set(browser.texts("#time td:first-child")) == {"yes", "no"}
    assert "w 32×16×3×3" in browser.texts("#operations tbody tr")[0]

    browser.evaluate("document.querySelector('#kernels .more').click()")
    launches = sorted(kernel["launches"] for kernel in training.json("kernels"))
    for expected in launches[::-1], launches:
        browser.evaluate("document.querySelector('#kernels th:nth-child(2) button').click()")
        assert list(map(int, browser.texts("#kernels td:nth-child(2)"))) == expected

    browser.evaluate("document.querySelectorAll('.wider').forEach(button => button.click())")
    assert len(browser.texts("#kernels th")) == len(training.json("kernels")[0])
    assert not {"undefined", "NaN", "null"} & set(browser.evaluate("document.body.innerText").split())
    assert browser.complaints() == []


def test_the_report_has_layers_and_holders(browser, training):
    open_report(browser, training)
    costliest = max((row for row in training.json("layers") if row["depth"]), key=lambda row: row["device_ns"])
    assert any(
        bar.startswith(f"{costliest['layer']} {costliest['type']}") for bar in browser.texts("#layers .flames button")
    )
    assert {"weights", "activations", "cached"} <= {label.split()[0] for label in browser.texts("#memory .legend span")}


def test_the_flame_graph_names_lines_but_shares_no_source_and_no_home(browser, training):
    top = training.json("lines")[0]
    training.gputrace("report", "-o", "report.html", env={"HOME": simulator.WORKLOADS})
    page = (training.path / "report.html").read_text()
    assert top["text"] and top["text"] not in page and str(simulator.WORKLOADS) not in page
    open_report(browser, training)
    own = browser.texts(".flames button")
    assert any(frame.startswith(top["label"]) for frame in own) and not any("conv.py" in frame for frame in own)
    browser.evaluate("document.querySelector('#lines .more').click()")
    assert any("conv.py" in frame for frame in browser.texts(".flames button"))
    browser.evaluate("document.querySelector('.flames .library').click()")
    assert browser.texts(".flames button")[0] != own[0]


def test_report_of_a_crash(browser, work):
    command, options = simulator.pytorch(work, "train.py", inject="cudnnBackendExecute:2:segv")
    assert work.run(*command, **options).returncode == -11
    open_report(browser, work)
    assert browser.texts("h2")[:2] == ["Findings", "Crash"]
    assert "SIGSEGV in cudnnBackendExecute" in browser.texts("#crash h3")[0]
    assert any("train.py:" in frame for frame in browser.texts("#crash li"))


def test_hostile_names_stay_text_in_the_report(browser, work):
    jobs.write_hostile(work)
    open_report(browser, work)
    browser.evaluate("document.querySelectorAll('.wider').forEach(button => button.click())")
    assert browser.evaluate("[document.images.length, document.scripts.length]") == [0, 2]
    for place in ("h1", "#crash li", "#memory h3", "#kernels td", "#libraries td"):
        assert "</script><img src=x onerror=alert(1)><!--\\x1b[2J" in browser.texts(place)[0], place


def test_a_report_stays_small_and_says_what_it_left_out(browser, work):
    trace = Trace()
    lane = trace.lane()
    for kernel in range(4000):
        trace.note("kernel", id=kernel, name=f"{'<' * 140}{kernel}")
        jobs.add_launch(lane, kernel)
        if kernel % 500 == 0:
            lane.flush()
    trace.write(work.traces)
    open_report(browser, work)
    assert "more are left out" in browser.texts("#kernels p")[0]


def test_a_report_of_no_calls_opens(browser, work):
    Trace().write(work.traces)
    open_report(browser, work)
    assert browser.texts("h2") == ["Findings"]


def test_torchrun_is_one_run_and_its_slow_rank_is_named(browser, work):
    torchrun = "-m torch.distributed.run --nproc-per-node=4 --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0"
    script = [simulator.WORKLOADS / "distributed.py", "--slow-rank", 2, "--pause", 1]
    simulator.run_pytorch(work, *torchrun.split(), "--local-addr=127.0.0.1", *script, devices="A,B,C,D")
    (summary,) = work.json("summary", "--all-runs")
    assert sorted(rank["rank"] for rank in summary["ranks"]) == [0, 1, 2, 3]
    assert summary["straggler"] == 2
    assert {call["rank"] for call in work.json("calls", "--rank", 1)} == {1}
    open_report(browser, work)
    assert browser.texts("header .warning")[0].startswith("Rank 2 on ")


def test_failed_calls_alarm_only_where_they_did_harm(browser, work):
    failing = "void *p; for (int i = 0; i < 82; i++) cudaMalloc(&p, 1L << 50)"
    working = 'OK(cudaMalloc(&p, 256)); launch("quick", 0); OK(cuCtxSynchronize())'
    timed.build(work, f"{failing}; if (argc > 1) return 1; {working}")
    timed.run(work, "cupti")
    open_report(browser, work)
    assert "failed calls" not in browser.texts(".figures span") and browser.texts(".error, [fill*=error]") == []
    assert "82" in browser.texts("#functions td")
    assert browser.texts("#kernels td")[-1].startswith("app.c:")
    timed.run(work, "cupti", "give up", status=1)
    open_report(browser, work)
    assert len(browser.texts(".figures .error")) == 1
