"""Layers and the uncaught exception on every pinned CPython, with a stand-in for PyTorch that is plain Python."""

import json

import pytest
import pythons
import simulator

# The shim goes by the file, the method and the attribute.
MODULE = """
class Module:
    def __init__(self, **children):
        self.training = True
        self.__dict__["_modules"] = children
    def _wrapped_call_impl(self, *arguments):
        return self.forward(*arguments)
    __call__ = _wrapped_call_impl
"""
MODEL = """
import collections, json, threading
sys.path.insert(0, "site-packages"); ctypes.CDLL("./libtorch_cpu.so")
from torch.nn.modules.module import Module
memory = ctypes.c_uint64(); cuda.cuMemAlloc_v2(ctypes.byref(memory), 1 << 20)
def work(size): cuda.cuMemsetD8_v2(memory, 0, size)
class Leaf(Module):
    def forward(self, size): work(size)
class Block(Module):
    def forward(self, size):
        for child in self._modules.values(): child(size)
        Leaf()(size + 500)
class Net(Module):
    def forward(self):
        for key, block in self._modules["blocks"]._modules.items(): block(int(key) + 1)
    def generate(self):
        work(999)
    def encode(self):
        (lambda: self)(); work(997)
def make(count=3):
    blocks = Module(); blocks._modules = collections.OrderedDict((str(i), Block(**{"é": Leaf()})) for i in range(count))
    return Net(blocks=blocks)
"""


EXACT = {"GPUTRACE_CUPTI": simulator.FOLDER / "libcupti.so.12"}  # Like layers are folded by their times.


def stand_in(work, source=""):
    (work.path / "site-packages/torch/nn/modules").mkdir(parents=True)
    (work.path / "site-packages/torch/nn/modules/module.py").write_text(MODULE)
    work.library("libtorch_cpu.so", source, language="c++")


def layers_by_size(work):
    return {call["args"]["N"]: call["layer"] for call in work.calls("cuMemsetD8_v2")}


@pytest.mark.parametrize("version", pythons.WITH_SITES)
def test_layers_have_their_names(work, version):
    stand_in(work)
    pythons.run(work, version, MODEL + "net = make(300); net(); net.generate(); work(998)", env=EXACT)
    expected = {i + 1: f"blocks.{i}.é" for i in range(300)} | {i + 501: f"blocks.{i}" for i in range(300)}
    assert layers_by_size(work) == expected | {999: "", 998: None}
    types = {row["layer"]: row["type"] for row in work.json("layers")}
    assert [types[name] for name in ("", "blocks", "blocks.7", "blocks.7.é")] == ["Net", "Module", "Block", "Leaf"]
    assert "blocks.0…299.é" in work.gputrace("layers").stdout


def test_a_layer_that_is_called_by_itself_keeps_its_name(work):
    stand_in(work)
    pythons.run(work, "3.12", MODEL + "net = make(); net(); net._modules['blocks']._modules['1'](77); net.encode()")
    assert layers_by_size(work)[77] == "blocks.1.é" and layers_by_size(work)[997] == ""


CHANGING = """
Block.forward = lambda self, size: (self._modules["é"](size), work(size + 500))
net, done = make(40), False
def change():
    while not done:
        for block in list(net._modules["blocks"]._modules.values()):
            block._modules = {"é": Leaf()}
            block.__dict__ = dict(block.__dict__, padding=bytearray(1 << 18))
sys.setswitchinterval(1e-5)
threads = [threading.Thread(target=change) for _ in range(2)]
for thread in threads: thread.start()
for _ in range(40): net()
done = True
for thread in threads: thread.join()
print("done")
"""


@pytest.mark.parametrize("version", ["3.10", "3.12", "3.14", "3.13t", "3.14t"])
def test_threads_may_change_a_model_while_it_runs(work, version):
    stand_in(work)
    assert pythons.run(work, version, MODEL + CHANGING).stdout == "done\n"
    calls = work.calls("cuMemsetD8_v2")
    assert len(calls) == 40 * 80
    assert all(call["layer"] == f"blocks.{call['args']['N'] - 501}" for call in calls if call["args"]["N"] > 500)


def test_frameworks_can_be_turned_off(work):
    stand_in(work)
    pythons.run(work, "3.12", MODEL + "make()()", env={"GPUTRACE_FRAMEWORKS": 0})
    assert set(layers_by_size(work).values()) == {None}
    assert all(call["site"]["function"] == "work" for call in work.calls("cuMemsetD8_v2"))
    assert work.json("layers") == [] and work.json("summary")[0]["caveats"] == []
    assert "no layers" in work.gputrace("layers").stdout


AUTOGRAD = """
#include <memory>
namespace at { struct RecordFunction { static unsigned long currentThreadId(); };
               unsigned long RecordFunction::currentThreadId() { return 1; }
               namespace sequence_number { unsigned long peek() { return 0; } } }
struct Node { char fields[256]; };
static std::shared_ptr<Node> current = std::make_shared<Node>();
extern "C" long references() { return current.use_count(); }
namespace torch::autograd { %s }
"""


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        ("", "does not tell its current node"),
        ("Node *get_current_node() { return current.get(); }", "is not returned in a known way"),
        (
            "std::shared_ptr<Node> get_current_node() { static auto engine = current; return current; }",
            "unknown layout",
        ),
    ],
)
def test_an_unknown_autograd_is_left_alone_with_one_caveat(work, function, reason):
    stand_in(work, AUTOGRAD % function)
    done = pythons.run(work, "3.12", MODEL + "make()(); print(ctypes.CDLL('./libtorch_cpu.so').references())")
    assert int(done.stdout) == 1 + ("engine" in function)
    (caveat,) = work.json("summary")[0]["caveats"]
    assert "backward work" in caveat and reason in caveat
    assert layers_by_size(work)[2] == "blocks.1.é"


def fail(work, version, script, env=None):
    simulator.require()
    (work.path / "job.py").write_text(pythons.OPENING + script, encoding="utf-8")
    plain = work.run(pythons.path(version), "job.py", traced=False)
    traced = work.run(pythons.path(version), "job.py", env=env)
    assert (traced.returncode, traced.stdout, traced.stderr) == (plain.returncode, plain.stdout, plain.stderr)
    assert traced.returncode == 1
    return work.json("summary")[0]["processes"][0]["exception"]


@pytest.mark.parametrize("version", pythons.WITH_SITES)
def test_an_uncaught_exception_has_its_type_message_and_line(work, version):
    exception = fail(work, version, "\nimport json\ndef load():\n    json.load(open('labels.json'))\nload()\n")
    assert exception["type"] == "FileNotFoundError"
    assert exception["message"] == "2, No such file or directory, labels.json"
    assert (exception["site"]["line"], exception["site"]["function"]) == (4, "load")
    (finding,) = [each for each in work.json("diagnose") if each["id"] == "program-failed"]
    assert "FileNotFoundError" in finding["title"] and finding["site"] == exception["site"]


def test_the_line_of_an_exception_is_the_users(work):
    exception = fail(work, "3.12", "\nimport json\njson.loads('{')\n")
    assert exception["type"] == "JSONDecodeError" and exception["site"]["line"] == 3
    assert "job.py:3, JSONDecodeError: Expecting property name" in work.gputrace("summary").stdout


def test_an_exceptions_own_code_is_not_run_again(work):
    script = "\nclass Loud(Exception):\n    def __str__(self): print('asked'); return 'x'\nraise Loud('why', [1])\n"
    assert fail(work, "3.12", script)["message"] == "why"


def test_endless_recursion_has_its_line(work):
    assert fail(work, "3.12", "\ndef f():\n    f()\nf()\n")["site"]["line"] == 3


def test_an_exception_that_was_caught_is_not_the_ending(work):
    script = """
import code
console = code.InteractiveInterpreter(); console.write = sys.excepthook = lambda *_: None
console.runcode(compile("1 / 0", "cell", "exec"))
"""
    pythons.run(work, "3.12", script)
    assert work.json("summary")[0]["processes"][0]["exception"] is None


def test_the_exception_is_turned_off_with_the_frameworks(work):
    assert fail(work, "3.12", "\n1 / 0\n", env={"GPUTRACE_FRAMEWORKS": 0}) is None


SECRET = "zq8Xv3Kp9Lm2Rt7Yw4Bn6Hd1"
KEPT = [
    "mat1 and mat2 shapes cannot be multiplied (32x128 and 256x10)",
    "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 39.39 GiB",
    "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!",
    "cuDNN error: CUDNN_STATUS_NOT_SUPPORTED in aten::convolution, size [4, 3, 224, 224] != torch.Size([8])",
    "try PYTORCH_ALLOC_CONF=expandable_segments:True",
    "'NoneType' object has no attribute 'input_ids'; the key is missing in /data/run_1/config.json",
]
MASKED = [
    (f"bad token hf_{SECRET}", SECRET),
    (f"401 for https://example.org/a?sig={SECRET}", SECRET),
    ("cannot reach postgres://anna:swordfish@db/main", "swordfish"),
    ("{'user': 'anna', 'password': 'swordfish'}", "swordfish"),
    ("login failed with password=swordfish", "swordfish"),
    ("Authorization: Bearer swordfish", "swordfish"),
    ("invalid api_key 'swordfish'", "swordfish"),
    ("word " * 203 + SECRET, SECRET[:7]),
]


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("Traceback:\n\nno login with the password:\n\nswordfish was refused", "*** was refused"),
        ("Traceback:\n\nAuthorization: Bearer\n\nswordfish", "***"),
        ("Traceback:\n\n" + "x" * 8185 + " " + SECRET, "***"),
        ("a key\n\nOOM when allocating\n\t [[node conv]]", "OOM when allocating   [[node conv]]"),
    ],
)
def test_the_last_paragraph_of_a_long_message_is_masked_with_what_leads_to_it(work, message, kept):
    script = f"\nclass OpError(Exception): pass\nerror = OpError()\nerror._message = {message!r}\nraise error\n"
    assert fail(work, "3.12", script)["message"] == kept


def test_a_message_keeps_what_explains_it(work):
    assert fail(work, "3.12", f"\nraise RuntimeError(*{KEPT!r})\n")["message"] == ", ".join(KEPT)


@pytest.mark.parametrize(("message", "secret"), MASKED)
def test_a_message_is_masked_and_bounded(work, message, secret):
    exception = fail(work, "3.12", f"\nraise RuntimeError({message!r})\n")
    assert secret not in json.dumps(exception) and len(exception["message"]) <= 801
    assert exception["message"][:3] == message[:3]
    assert all(secret.encode() not in file.read_bytes() for file in work.traces.rglob("*.gtrace"))


# Python's list of threads leads to a state whose start is no longer mapped, as after a thread has ended.
ENDED_THREAD = """
import mmap, time
ctypes.CDLL("./libtensorflow_framework.so.2")
memory = ctypes.c_uint64(); cuda.cuMemAlloc_v2(ctypes.byref(memory), 1 << 20), cuda.cuMemsetD8_v2(memory, 0, 8)
pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
ctypes.CDLL(None).mprotect(ctypes.c_void_p(start), mmap.PAGESIZE, 0)
ctypes.pythonapi.PyThreadState_Get.restype = ctypes.c_void_p
following = ctypes.c_void_p.from_address(ctypes.pythonapi.PyThreadState_Get() + 8)
following.value = start + mmap.PAGESIZE - 16
exec(compile("time.sleep(1.7)", "site-packages/tensorflow/python/eager/execute.py", "exec"))
following.value = None
"""


def test_a_thread_that_ends_during_the_search_for_a_callback_does_no_harm(work):
    work.library("libtensorflow_framework.so.2", "int unused;")
    pythons.run(work, "3.10", ENDED_THREAD)
