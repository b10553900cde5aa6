"""The manual pages and the completions know every command and option that the help does."""

import re

import pytest
from harness import BUILD, ROOT

SHARE = BUILD / "stage/portable/usr/share"
COMMANDS = re.findall(r"^COMMAND\((\w+)\)", (ROOT / "tools/commands/commands.def").read_text(), re.MULTILINE)

BASH = f"""source {SHARE}/bash-completion/completions/gputrace
    COMP_WORDS=(gputrace "$@") COMP_CWORD=$#; _gputrace; echo "${{COMPREPLY[@]}}" """

# Completion works only at a prompt, so this types into a second zsh.
ZSH = f"""zmodload zsh/zpty; zpty shell zsh -f -i
    zpty -w shell 'fpath=({SHARE}/zsh/site-functions $fpath); autoload compinit; compinit -u -D'
    zpty -w shell 'gputrace() {{ print -r "<<$*>>" }}'
    zpty -w shell "gputrace $1"$'\\t'
    zpty -r shell output '*<<[^$]*>>*'; print -r "${{${{output##*<<}}%%>>*}}" """


def options_in_help(work, command):
    return set(re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", work.gputrace(command, "--help").stdout, re.MULTILINE))


def bash_offers(work, *words):
    done = work.run("bash", "-c", BASH, "bash", *words, traced=False)
    assert done.stderr == ""
    return set(done.stdout.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_manual_page(work, command):
    shown = work.run("mandoc", "-Werror", "-Tascii", SHARE / f"man/man1/gputrace-{command}.1", traced=False)
    assert (shown.returncode, shown.stderr) == (0, "")
    assert options_in_help(work, command) <= set(re.findall(r"--[\w-]+", re.sub(".\b", "", shown.stdout)))
    assert f"gputrace\\-{command} (1)" in (SHARE / "man/man1/gputrace.1").read_text()


@pytest.mark.parametrize("command", COMMANDS)
def test_bash_offers_the_command_and_its_options(work, command):
    assert command in bash_offers(work, command[:2])
    assert bash_offers(work, command, "--") == options_in_help(work, command)


def test_bash_offers_values_and_the_traced_program(work):
    assert bash_offers(work, "run", "--timing", "e") == bash_offers(work, "run", "--timing", "=", "e") == {"events"}
    assert "printenv" in bash_offers(work, "run", "-o", "out", "--", "printe")
    assert bash_offers(work, "run", "python", "--") == set()


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("summ", "summary"),
        ("calls --js", "calls --json"),
        ("run --timing ev", "run --timing events"),
        ("run -q -- printen", "run -q -- printenv"),
        ("crash a", "crash a.gtrace"),
    ],
)
def test_zsh(work, typed, completed):
    for name in ("a.gtrace", "a.txt"):
        (work.path / name).touch()
    assert work.run("zsh", "-fc", ZSH, "zsh", typed, traced=False, timeout=30).stdout == f"{completed}\n"
