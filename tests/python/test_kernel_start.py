"""The command that Jupyter is given, with stand-ins for Jupyter."""

import json
import os
import subprocess
import sys

from harness import BUILD, ROOT

JUPYTER = {
    "ipykernel/__init__.py": "",
    "ipykernel_launcher.py": "import os; print(os.environ['LD_PRELOAD'])",
    "jupyter_client/__init__.py": "",
    "jupyter_client/kernelspec.py": "import shutil\nclass KernelSpecManager:\n"
    "    def install_kernel_spec(self, folder, name, **place): return shutil.copytree(folder, name)",
}


def test_nothing_is_imported_from_the_notebooks_folder(work):
    files = {f"site/{name}": text for name, text in JUPYTER.items()}
    files |= {f"notebooks/{name}.py": "exit(__file__)" for name in ("html", "json", "argparse", "random", "gputrace")}
    for name, text in files.items():
        (work.path / name).parent.mkdir(parents=True, exist_ok=True)
        (work.path / name).write_text(text)
    env = {"PYTHONPATH": f"{work.path}/site:{ROOT}/python", "PATH": f"{BUILD}:{os.defpath}"}
    assert work.run(sys.executable, "-m", "gputrace", "install-kernel", traced=False, env=env).returncode == 0
    command = json.loads((work.path / "gputrace/kernel.json").read_text())["argv"]
    done = subprocess.run(command, cwd=work.path / "notebooks", env=work.environment(env=env), capture_output=True)
    assert done.stdout.endswith(b"libgputrace.so\n"), done.stderr
