"""Installs gputrace out of the machine's sight, and checks that the installation explains a crash in real cuDNN."""

import signal
import subprocess

import platforms
from harness import BUILD, ROOT, real_stack

CRASHING_CALL = "cudnnGetConvolutionBackwardFilterWorkspaceSize"
ISOLATE = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]


def package(pattern):
    return max((BUILD / "dist").glob(pattern), key=lambda file: file.stat().st_mtime)


def build_crash(work, stack="cuda13", platform=None):
    """Builds `app`, which crashes when it is given --crash."""
    compiler = platforms.cross_compiler("gcc", platform) if platform else ["gcc"]
    flags = ["-g", "-o", work.path / "app", *real_stack(stack, "cudnn"), "-Wl,--allow-shlib-undefined"]
    subprocess.run([*compiler, ROOT / "tests/demo/convolution.c", *flags], env=work.environment(), check=True)


def assert_explains_crash(report):
    assert "SIGSEGV" in report and CRASHING_CALL in report and "libcudnn" in report, report
    assert "convolution.c:" in report, "the backtrace reaches the program's own source"


def assert_traces_crash(run_reader):
    """`run_reader` takes gputrace's arguments."""
    traced = run_reader("run", "--", "./app", "--crash")
    assert traced.returncode == -signal.SIGSEGV, traced.stderr
    assert_explains_crash(run_reader("crash").stdout)


def on_private_system(work, script):
    """Runs it as root, with changes to the system's folders that only it sees. Returns its output."""
    layers = work.path / "layers"
    layers.mkdir()
    overlay = f"""mount -t tmpfs none {layers}
        for folder in /usr /etc /var; do
            top={layers}$folder; mkdir $top $top.work
            mount -t overlay -o userxattr,lowerdir=$folder,upperdir=$top,workdir=$top.work none $folder
        done
        PATH=/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin
        """
    done = work.run(*ISOLATE, overlay + script, traced=False, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
