"""Lines of source reach logs without their secrets, and stay readable."""

import pytest
import pythons
from harness import Workspace

KEY = "q7Zk2PxV9mWt4RbN8sLd3YhF"
MASKED = {
    f'login("hf_{KEY}")': 'login("***")',
    f"load('gpt2', '{KEY}')": "load('gpt2', '***')",
    'login(user="ada", password="plain", host="db")': 'login(user="ada", password="***", host="db")',
    'api_key: str = f"plain{n}"': 'api_key: str = f"***"',
    'os.environ["HF_TOKEN"] = "plain"': 'os.environ["HF_TOKEN"] = "***"',
    'os.getenv("WANDB_API_KEY", "plain")': 'os.getenv("WANDB_API_KEY", "***")',
    'f({"apiKey": b"plain", "mode": "fast"})': 'f({"apiKey": b"***", "mode": "fast"})',
    'get(url, auth=("ada", "plain"), kind="x")': 'get(url, auth=("***", "***"), kind="x")',
    'set_token("""plain""")': 'set_token("""***""")',
    'f(secret="-plain a\\"b", pin=123456)': 'f(secret="***", pin=***)',
    'f(["--token", "plain"], "Bearer " + "plain")': 'f(["--token", "***"], "Bearer " + "***")',
    'system("tool --password plain --fast")': 'system("tool --password *** --fast")',
    'loads(\'{"password": "plain"}\')': 'loads(\'{"password": "***"}\')',
    'get(f"https://ada:plain@host/x.pt?sig={n}")': 'get(f"https://***@host/x.pt?***{n}")',
    f"print(f\"{{f('{KEY}')}}\")": "print(f\"{f('***')}\")",
    f"step()  # was {KEY}, password: plain": "step()  # was *** *** ***",
    f"hf_{KEY}": "***",
    f'f("{"word " * 52}", "{KEY}")': f'f("{"word " * 52}", "***")',
}
KEPT = [
    'print(f"step {step}: loss {loss.item():.3f}, lr={lr}\\n", end="")',
    'print("epoch %d of %d (%.1f)" % (epoch, total // 2, share))  # once in a while',
    'key = self.key(x).view(batch, 1024, -1).to("cuda:0")',
    'model.generate(**batch["input_ids"], max_new_tokens=4096, pad_token_id=50256, eos_token=2)',
    'AutoModel.from_pretrained("meta-llama/Llama-3.1-8B-Instruct", token=token, dtype="bfloat16")',
    'torch.save(state, "/data/runs/resnet50/last.pt")',
    "cudnnGetConvolutionAlgorithm_v7(cudaDevAttrMaxSharedMemoryPerBlockOptin, CUDA_R_16BF, float8_e4m3fnuz)",
]
WAIT = "if cuda.cuCtxSynchronize(): "


@pytest.fixture(scope="module")
def quoted(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("quoted"))
    lines = [*MASKED, *KEPT]
    pythons.run(work, "3.12", "".join(f"\n{WAIT}{line}" for line in lines))
    return {lines[row["line"] - 2]: row["text"] for row in work.json("lines") if (row["line"] or 0) > 1}


@pytest.mark.parametrize("line", [*MASKED, *KEPT])
def test_only_what_may_be_a_secret_is_masked(quoted, line):
    assert quoted[line] == WAIT + MASKED.get(line, line)


def test_no_command_prints_a_token(work):
    failure = f'dict(a="{KEY}"); cuda.cuCtxSynchronize(); '
    failure += "cuda.cuMemAlloc_v2(ctypes.byref(context), ctypes.c_size_t(1 << 50))"
    (work.path / "job.py").write_text(f"{pythons.OPENING}\n{failure}\nsys.exit(1)")
    told = [work.gputrace("run", pythons.path("3.12"), "job.py", status=(1,)).stderr]
    told += [work.gputrace(command, status=(0, 1)).stdout for command in ("diagnose", "lines")]
    assert all('dict(a="***")' in each and KEY not in each for each in told)
