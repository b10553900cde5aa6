"""Reads the function declarations of each supported release with libclang."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from clang.cindex import Cursor, CursorKind, Diagnostic, Index, LinkageKind, TranslationUnit
from fetch import fetch

from .descriptions import Library

# The interoperability headers need only these types of the graphics APIs.
GRAPHICS_HEADERS = {
    "GL/gl.h": "typedef unsigned GLuint, GLenum;",
    "EGL/egl.h": "typedef int EGLint; typedef void *EGLImageKHR, *EGLStreamKHR, *EGLSyncKHR;",
    "EGL/eglext.h": "",
    "vdpau/vdpau.h": "typedef unsigned VdpDevice, VdpVideoSurface, VdpOutputSurface; typedef int VdpGetProcAddress();",
}


def parse(library: Library, stack: str, macros: list[str]) -> TranslationUnit:
    # CUDA 10 comes without headers, and cuDNN 7 needs only a few types of them.
    stacks = [stack, "cuda11" if stack == "cuda10" else stack.replace("math", "cuda")]
    builtin = subprocess.run(["gcc", "-print-file-name=include"], check=True, text=True, capture_output=True).stdout
    present = [
        name for name in library.headers if name in GRAPHICS_HEADERS or (fetch(stack) / "include" / name).exists()
    ]
    source = "".join(f"#include <{name}>\n" for name in present)
    with tempfile.TemporaryDirectory() as graphics:
        for name, text in GRAPHICS_HEADERS.items():
            (Path(graphics) / name).parent.mkdir(exist_ok=True)
            (Path(graphics) / name).write_text(f"#pragma once\n{text}\n")
        folders = [*(f"{fetch(name)}/include" for name in stacks), graphics, builtin.strip()]
        arguments = ["-xc", "-w", *macros, *(f"-I{folder}" for folder in folders)]
        unit = Index.create().parse("api.c", arguments, [("api.c", source + library.more_declarations)])
    errors = [str(diagnostic) for diagnostic in unit.diagnostics if diagnostic.severity >= Diagnostic.Error]
    if errors:
        raise RuntimeError(
            f"cannot parse the headers of {library.title} in {stack} with {macros}:\n" + "\n".join(errors[:5])
        )
    return unit


def top_level(scope: Cursor) -> Iterator[Cursor]:
    for cursor in scope.get_children():
        if cursor.kind == CursorKind.LINKAGE_SPEC:
            yield from top_level(cursor)
        else:
            yield cursor


def declarations(library: Library, stack: str) -> Iterator[Cursor]:
    """Each external function of the release, once."""
    seen = set()
    for macros in library.views:
        for cursor in top_level(parse(library, stack, macros).cursor):
            if (
                cursor.kind == CursorKind.FUNCTION_DECL
                and cursor.linkage == LinkageKind.EXTERNAL
                and re.fullmatch(library.functions, cursor.spelling)
                and cursor.spelling not in seen
                and cursor.mangled_name == cursor.spelling
            ):
                seen.add(cursor.spelling)
                yield cursor
