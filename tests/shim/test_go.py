"""Go's runtime takes over signals in its own way, and ends by a bare system call."""

import os
import signal
import subprocess

import crashing
import pytest
from harness import ROOT, Workspace

SOURCE = """package main

// int cudaSetDevice(int);
import "C"

import (
	"fmt"
	"os"
	"sync"
)

func recovers() (text interface{}) {
	defer func() { text = recover() }()
	var nowhere *int
	return *nowhere
}

func main() {
	var group sync.WaitGroup
	for i := 0; i < 8; i++ {
		group.Add(1)
		go func() { C.cudaSetDevice(0); recovers(); group.Done() }()
	}
	group.Wait()
	fmt.Println(recovers())
	C.cudaSetDevice(C.int(os.Args[1][0] - '0'))
}
"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    subprocess.run([ROOT / "scripts/packages.sh", "install", "go"], check=True)  # Large, so only on demand.
    work = Workspace(tmp_path_factory.mktemp("go"))
    crashing.library(work)
    (work.path / "main.go").write_text(SOURCE)
    link = f"{work.path / crashing.LIBRARY} -Wl,-rpath,{work.path}/lib"
    env = os.environ | {"CGO_LDFLAGS": link, "GOCACHE": str(work.path / "cache"), "GOPATH": str(work.path / "go")}
    subprocess.run(["go", "build", "-o", "app", "main.go"], cwd=work.path, env=env, check=True)
    return work.path / "app"


def test_a_nil_dereference_is_recovered_from(work, app):
    assert "nil pointer dereference" in work.run_both_ways(app, "0").stdout
    assert len(work.calls("cudaSetDevice")) == 9
    assert [crash for crash in work.json("crash") if crash["signal"]] == []


def test_go_unblocks_a_signal_that_it_inherits_blocked(work, app):
    work.run_both_ways(app, "0", preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGSEGV]))


@pytest.mark.parametrize(("way", "name"), [("1", "SIGSEGV"), ("5", "SIGABRT")])
def test_a_fault_inside_a_cgo_call_is_reported_by_both(work, app, way, name):
    assert name in work.run_both_ways(app, way, status=2).stderr
    (crash,) = work.json("crash")
    assert (crash["signal"], crash["call"]["function"]) == (name, "cudaSetDevice")
    assert "cudaSetDevice" in crashing.symbols(crash)
