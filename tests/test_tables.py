"""The committed tables agree with NVIDIA's headers, and cover what the real libraries export."""

import re
import subprocess

import pytest
from harness import ROOT, fetched
from tables import merge

LIBRARIES = [
    ("cuda10", "libcudnn.so"),
    *(
        (f"cuda{major}", f"lib{name}.so")
        for major in (11, 12, 13)
        for name in ("cudart", "cublas", "cublasLt", "cudnn")
    ),
    ("cuda11", "libnccl.so"),
    ("cuda13", "libnccl.so"),
    ("cuda13", "stubs/libcuda.so"),
]
# Declared only for NCCL's own build, or only for device code.
NOT_CALLABLE_FROM_A_PROGRAM = {
    "ncclResetDebugInit",
    "ncclGinOutboxCreateRequirement",
    "ncclGinInboxA2ACreateRequirement",
}


def test_tables_are_what_the_headers_give():
    for name, text in merge.tables().items():
        assert (ROOT / "common/api" / name).read_text() == text, f"common/api/{name} is stale: run `make tables`"


@pytest.mark.parametrize(("stack", "library"), LIBRARIES)
def test_every_declared_and_exported_function_is_covered(stack, library, capsys):
    """Declarations are found by a plain search, so that this does not share the generator's blind spots."""
    folder = fetched(stack)
    symbols = subprocess.run(["nm", "-D", "--defined-only", folder / "lib" / library], text=True, capture_output=True)
    exported = set(re.findall(r" [TW] ((?:cu|nccl)\w+)", symbols.stdout))
    headers = [
        *(folder / "include").glob("cu[db]*.h"),
        *(folder / "include").glob("nccl*.h"),
        *folder.glob("include/nccl_device/*.h"),
    ]
    text = re.sub(r"/\*.*?\*/|//[^\n]*", "", "".join(file.read_text(errors="replace") for file in headers), flags=re.S)
    declared = set(re.findall(r"\b(\w+)\s*\(", text))
    # Macros give one declaration its versioned and per-thread names.
    public = {name for name in exported if {name, re.sub(r"(_v\d|_ptsz|_ptds)+$", "", name)} & declared}
    public -= NOT_CALLABLE_FROM_A_PROGRAM
    covered = {row.partition(";")[0] for row in (ROOT / "common/api/functions.txt").read_text().splitlines()}
    with capsys.disabled():
        print(f"\n{stack} {library}: {len(public & covered)} of {len(public)} declared and exported functions", end=" ")
    assert len(public) > 20 and sorted(public - covered) == []
