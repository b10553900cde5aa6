"""The `%%gputrace` cell magic."""

from __future__ import annotations

import ast
import contextlib
import sys
import time
from typing import Any

from ._recording import is_traced, own_trace, record
from ._run import load

# The shim fetches finished device times twice a second.
DEVICE_TIMES_DELAY = 0.6


def execute(shell: Any, cell: str) -> object:
    """As `%%time` does, so that an exception fails the cell once. Returns the value of a last expression."""
    text = f"# %%gputrace\n{cell}"  # Keeps the line numbers that the notebook shows.
    source = shell.transform_cell(text)
    name = shell.compile.cache(source, shell.execution_count, raw_code=text)
    tree = shell.transform_ast(shell.compile.ast_parse(source, filename=name))
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(shell.compile(tree, name, "exec"), shell.user_global_ns, shell.user_ns)
    if last is None:
        return None
    return eval(shell.compile(ast.Expression(last.value), name, "eval"), shell.user_global_ns, shell.user_ns)


def wait_for_device_times() -> None:
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        with contextlib.suppress(RuntimeError):  # A failed device is among the findings.
            torch.cuda.synchronize()
    time.sleep(DEVICE_TIMES_DELAY)


def report(began_ns: int, ended_ns: int) -> str:
    if not own_trace():
        return "gputrace: this kernel has not used a GPU library yet.\n"
    run = load()
    since, until = (f"{max(0, moment - run.start_realtime_ns) / 1e9:.6f}s" for moment in (began_ns, ended_ns))
    return "\n".join(run.text(command, since=since, until=until) for command in ("lines", "diagnose"))


def load_ipython_extension(shell: Any) -> None:
    """IPython calls this for `%load_ext gputrace`."""
    from IPython.core.error import UsageError

    def gputrace(line: str, cell: str) -> object:
        """Runs the cell, then shows what each of its lines cost on the GPU, and its findings."""
        if line.strip():
            raise UsageError(f"%%gputrace takes no arguments, not {line.strip()!r}")
        if not is_traced():
            raise UsageError(
                f"this kernel is not traced. Run `{sys.executable} -m gputrace install-kernel`, "
                'then choose the kernel "Python (gputrace)".'
            )
        with record():
            began_ns = time.time_ns()
            try:
                value = execute(shell, cell)
            except Exception:
                print(report(began_ns, time.time_ns()), end="")
                raise
            ended_ns = time.time_ns()
            wait_for_device_times()
        print(report(began_ns, ended_ns), end="")
        return value

    shell.register_magic_function(gputrace, "cell")
