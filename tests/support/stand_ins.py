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


def on_four_threads(calls):
    """The `main` and `before` of a program in which each thread sets devices 0, 1, 2 and so on."""
    return {
        "main": """pthread_t threads[4];
            for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, work, NULL);
            for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL)""",
        "before": f"static void *work(void *_) {{ for (int i = 0; i < {calls}; i++) cudaSetDevice(i); return NULL; }}",
    }
