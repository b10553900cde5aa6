"""The smallest library that counts as a CUDA runtime, for tests of the shim's mechanics."""

RPATH = "-Wl,-rpath,$ORIGIN/lib"
DECLARATIONS = "int cudaSetDevice(int); typedef int (*setter)(int);\n"
QUIET = "int cudaSetDevice(int device) { return 0; }"


def runtime(work, source=None, major=12, flags=()):
    """Returns the flags that link to it. By default it prints each call and sets errno."""
    loud = f'int cudaSetDevice(int device) {{ printf("{major} got %d\\n", device); errno = ERANGE; return 0; }}'
    work.library(f"lib/libcudart.so.{major}", source or loud, *flags)
    return [f"lib/libcudart.so.{major}", RPATH]


def program(work, main, *flags, source=None, before=""):
    """Builds `app`, linked to the runtime."""
    text = f"{DECLARATIONS}{before}\nint main(int argc, char **argv) {{ {main}; return 0; }}"
    work.compile("app", text, *runtime(work, source), *flags)


def devices(work):
    """The argument of each recorded cudaSetDevice."""
    return [call["args"]["device"] for call in work.calls("cudaSetDevice")]


def total(work, function="cudaSetDevice"):
    """From the summary, which also counts what the size cap dropped."""
    (summary,) = work.json("summary")
    return next(row for row in summary["functions"] if row["function"] == function)
