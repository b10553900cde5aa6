"""The committed tables agree with NVIDIA's headers, and cover what the real libraries export."""

import re
import subprocess

import pytest
from harness import ROOT, fetched
from tables import merge
from tables.descriptions import LIBRARIES as LIBRARIES_DESCRIBED
from tables.descriptions import matches
from tables.functions import base_name

LIBRARIES = [
    ("cuda10", "libcudnn.so"),
    *(
        (f"cuda{major}", f"lib{name}.so")
        for major in (11, 12, 13)
        for name in ("cudart", "cublas", "cublasLt", "cudnn")
    ),
    *(
        (f"math{major}", f"lib{name}.so")
        for major in (11, 12, 13)
        for name in ("cufft", "cusparse", "cusolver", "cusolverMg", "curand", "nvrtc", "nvJitLink")
        if (major, name) != (11, "nvJitLink")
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
    exported = set(re.findall(r" [TW] (?:__(?=nvJ))?((?:cu|nccl|nvrtc)\w+|nvJitLink[A-Za-z]+)", symbols.stdout))
    headers = [
        *(folder / "include").glob("cu[dbfrs]*.h"),
        *(folder / "include").glob("nv[rJ]*.h"),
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
    assert len(public) > 10 and sorted(public - covered) == []


FAMILIES_OF_EFFECTS = {
    r"Begin\w*apture": {"begins-capture"},
    r"End\w*apture": {"ends-capture"},
    r"Ctx\w*(Destroy|Detach|Release|Reset)|DeviceReset|ThreadExit": {
        "ends-context",
        "releases-device",
        "resets-device",
    },
    r"CtxCreate|CtxRetain": {"makes-context"},
    r"Synchronize": {"wait"},
    r"Launch(?!Attr)": {"launch", "graph"},
    r"^cu(da)?Mem(cpy|set)": {"copy", "memset"},
    r"^cu(da)?(Malloc|Free|MemAlloc|MemFree)": {"memory"},
    r"(Module|Library)(Load|Unload)": {"loads-code", "unloads-code"},
}


def test_no_function_of_a_family_of_effects_is_left_without_one():
    """Fails when a new header brings such a function, until its description says what it does."""
    libraries = {library.family: library for library in LIBRARIES_DESCRIBED if library.layer < 2}
    rows = [row.split(";") for row in (ROOT / "common/api/functions.txt").read_text().splitlines()]
    members = [
        (name, family, bool(wanted & set(effects.split(","))))
        for name, _, family, _, effects, *_ in rows
        for pattern, wanted in FAMILIES_OF_EFFECTS.items()
        if family in libraries and re.search(pattern, name)
    ]
    missed = [
        name
        for name, family, has_effect in members
        if not has_effect and not matches(libraries[family].without_effect, base_name(name))
    ]
    assert len(members) > 200 and missed == []
