"""Reads the function declarations of each supported release with libclang."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from clang.cindex import Cursor, CursorKind, Diagnostic, Index, LinkageKind, TranslationUnit
from fetch import fetch


@dataclass(frozen=True)
class Release:
    family: str
    version: int  # 100 * major + minor of the soname; the driver and NCCL keep one soname for ever
    stack: str


RELEASES = [
    Release("cudnn", 700, "cuda10"),
    Release("cudnn", 800, "cuda11"),
    Release("cudnn", 900, "cuda12"),
    Release("cudnn", 900, "cuda13"),
    *(Release("driver", 100, f"cuda{major}") for major in (11, 12, 13)),
    Release("cupti", 1300, "cuda13"),
    *(Release("nccl", 200, f"cuda{major}") for major in (11, 13)),
    *(
        Release(family, 100 * major, f"cuda{major}")
        for family in ("runtime", "cublas", "cublasLt")
        for major in (11, 12, 13)
    ),
]


@dataclass(frozen=True)
class Family:
    names: str
    headers: tuple[str, ...]
    # Each set of macros shows other exported names: the per-thread and the superseded forms.
    views: tuple[tuple[str, ...], ...] = ((),)
    preamble: str = ""


PER_THREAD = "-DCUDA_API_PER_THREAD_DEFAULT_STREAM"

# Compiled code calls these, but only the compiler's own headers or those of CUDA 9 declare them.
COMPILER_INTERFACE = """
void __cudaRegisterFunction(void **fatCubinHandle, const char *hostFun, char *deviceFun, const char *deviceName,
                            int threadLimit, void *tid, void *bid, void *bDim, void *gDim, void *wSize);
unsigned __cudaPushCallConfiguration(dim3 gridDim, dim3 blockDim, size_t sharedMem, cudaStream_t stream);
cudaError_t __cudaPopCallConfiguration(void *gridDim, void *blockDim, void *sharedMem, void *stream);
cudaError_t cudaConfigureCall(dim3 gridDim, dim3 blockDim, size_t sharedMem, cudaStream_t stream);
cudaError_t cudaLaunch(const void *func);
#if CUDART_VERSION >= 12080
cudaError_t __cudaGetKernel(cudaKernel_t *kernel, const void *func);
cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 gridDim, dim3 blockDim, void **args, size_t sharedMem,
                               cudaStream_t stream);
cudaError_t __cudaLaunchKernel_ptsz(cudaKernel_t kernel, dim3 gridDim, dim3 blockDim, void **args, size_t sharedMem,
                                    cudaStream_t stream);
#endif
"""

FAMILIES = {
    "driver": Family(
        r"cu[A-Z]",
        ("cuda.h", "cudaProfiler.h", "cudaGL.h", "cudaEGL.h", "vdpau/vdpau.h", "cudaVDPAU.h"),
        ((), (PER_THREAD,), ("-D__CUDA_API_VERSION_INTERNAL",)),
    ),
    "runtime": Family(
        r"(__)?cuda[A-Z]",
        (
            "cuda_runtime_api.h",
            "cuda_profiler_api.h",
            "cuda_gl_interop.h",
            "cuda_egl_interop.h",
            "cuda_vdpau_interop.h",
        ),
        ((), (PER_THREAD,), ("-D__CUDART_API_VERSION_INTERNAL",), ("-D__CUDA_API_VERSION_INTERNAL",)),
        COMPILER_INTERFACE,
    ),
    "cudnn": Family(r"cudnn[A-Z]", ("cudnn.h", "cudnn_gnn_ops.h", "cudnn_subquadratic_ops.h")),
    "cublas": Family(
        r"cublas(?!Lt)[A-Z]",
        ("cublas.h",),
        # Only C++ sees the half-precision functions.
        ((), ("-xc++",)),
        # The current headers refuse to follow the legacy one while its guard is defined.
        "#undef CUBLAS_H_\n#include <cublasXt.h>\n",
    ),
    "cublasLt": Family(r"cublasLt", ("cublasLt.h",)),
    # Only the calls by which another client takes CUPTI.
    "cupti": Family(
        r"cupti(Subscribe|Finalize|Activity(Register(Timestamp)?Callbacks?|Enable|EnableContext|EnableAndDump))(_v\d)?$",
        ("cupti.h",),
    ),
    "nccl": Family(r"nccl[A-Z]", ("nccl.h", "nccl_device.h"), ((), ("-xc++", "-std=c++17"))),
}

# The interoperability headers need only these types of the graphics APIs.
GRAPHICS_HEADERS = {
    "GL/gl.h": "typedef unsigned GLuint, GLenum;",
    "EGL/egl.h": "typedef int EGLint; typedef void *EGLImageKHR, *EGLStreamKHR, *EGLSyncKHR;",
    "EGL/eglext.h": "",
    "vdpau/vdpau.h": "typedef unsigned VdpDevice, VdpVideoSurface, VdpOutputSurface; typedef int VdpGetProcAddress();",
}


def parse(release: Release, macros: tuple[str, ...]) -> TranslationUnit:
    family = FAMILIES[release.family]
    # CUDA 10 comes without headers, and cuDNN 7 needs only a few types of them.
    stacks = [release.stack, "cuda11"] if release.stack == "cuda10" else [release.stack]
    builtin = subprocess.run(["gcc", "-print-file-name=include"], check=True, text=True, capture_output=True).stdout
    present = [
        name
        for name in family.headers
        if name in GRAPHICS_HEADERS or (fetch(release.stack) / "include" / name).exists()
    ]
    source = "".join(f"#include <{name}>\n" for name in present)
    with tempfile.TemporaryDirectory() as graphics:
        for name, text in GRAPHICS_HEADERS.items():
            (Path(graphics) / name).parent.mkdir(exist_ok=True)
            (Path(graphics) / name).write_text(f"#pragma once\n{text}\n")
        folders = [*(f"{fetch(stack)}/include" for stack in stacks), graphics, builtin.strip()]
        arguments = ["-xc", "-w", *macros, *(f"-I{folder}" for folder in folders)]
        unit = Index.create().parse("api.c", arguments, [("api.c", source + family.preamble)])
    errors = [str(diagnostic) for diagnostic in unit.diagnostics if diagnostic.severity >= Diagnostic.Error]
    if errors:
        raise RuntimeError(f"cannot parse the headers of {release} with {macros}:\n" + "\n".join(errors[:5]))
    return unit


def top_level(scope: Cursor) -> Iterator[Cursor]:
    for cursor in scope.get_children():
        if cursor.kind == CursorKind.LINKAGE_SPEC:
            yield from top_level(cursor)
        else:
            yield cursor


def declarations(release: Release) -> Iterator[Cursor]:
    """Each external function of the release, once."""
    family = FAMILIES[release.family]
    seen = set()
    for macros in family.views:
        for cursor in top_level(parse(release, macros).cursor):
            if (
                cursor.kind == CursorKind.FUNCTION_DECL
                and cursor.linkage == LinkageKind.EXTERNAL
                and re.match(family.names, cursor.spelling)
                and cursor.spelling not in seen
                and cursor.mangled_name == cursor.spelling
            ):
                seen.add(cursor.spelling)
                yield cursor
