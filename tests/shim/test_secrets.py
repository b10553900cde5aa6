"""Only what is evidently harmless reaches the trace."""

import json
import random
import string

import pytest
from harness import Workspace
from stand_ins import QUIET, program

ALPHANUMERIC = string.ascii_letters + string.digits
KEY = "q7Zk2PxV9mWt4RbN8sLd3YhF"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("secrets"))
    program(work, "cudaSetDevice(1)", source=QUIET)
    return work.path / "app"


def recorded(work, app, arguments=(), env=None):
    """The fields of the note about the process, as the reader shows them."""
    work.run(app, *arguments, env=env)
    text = work.gputrace("diagnose", "--markdown", status=(0, 1)).stdout
    return work.json("summary")[0]["processes"][0]["command"][1:], text


@pytest.mark.parametrize(
    ("arguments", "kept"),
    [
        ([f"hf_{KEY}"], ["***"]),
        ([KEY], ["***"]),
        (["0123456789abcdef0123456789abcdef01234567"], ["***"]),
        (["123e4567-e89b-12d3-a456-426614174000"], ["***"]),
        (["wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"], ["***"]),
        (["--config", json.dumps({"api_key": "plain"})], ["--config", "***"]),
        (["+db={user:me,password:plain}"], ["+db=***"]),
        (["MODEL.HF_TOKEN", "plain", "SOLVER.LR", "0.1"], ["MODEL.HF_TOKEN", "***", "SOLVER.LR", "0.1"]),
        (["--apiKey", "plain", "--password=1234"], ["--apiKey", "***", "--password=***"]),
        (["--dbPass", "plain", "--psk=plain", "-pplain"], ["--dbPass", "***", "--psk=***", "-p***"]),
        (["--api-key", "one", "two", "--lr", "1"], ["--api-key", "***", "***", "--lr", "1"]),
        (["https://host/login/password=plain", "{pin:1234,key:5}"], ["https://host/login/***", "***"]),
        (["--env=HF_TOKEN=plain"], ["--env=HF_TOKEN=***"]),
        (["-c", "import os\nlogin('plain')"], ["-c", "***"]),
        (["-H", "Authorization: Bearer plain"], ["-H", "***"]),
        (["-u", "me:plain", "-p", "plain", "-phunter2"], ["-u", "***", "-p", "***", "-p***"]),
        (["https://store.example/x.pt?sv=1&sig=plain"], ["https://store.example/x.pt?***"]),
        (["--data=s3://me:pl/ain@host/x"], ["--data=s3://***@host/x"]),
        ([f"https://hooks.example/services/{KEY}"], ["https://hooks.example/services/***"]),
        ([f"/nowhere/{KEY}/x"], ["/nowhere/***"]),
    ],
)
def test_what_may_be_a_secret_is_masked(work, app, arguments, kept):
    assert recorded(work, app, arguments)[0] == kept


def test_what_describes_a_job_is_kept(work, app):
    (work.path / f"my {KEY}.pt").touch()
    arguments = f"""train.py --key_dim 64 --max-tokens=9 --tokenizer bert-base-uncased --lr 3e-4 -b 32 --pin_memory True
        --use_auth_token --model meta-llama/Llama-3.1-8B-Instruct --arch resnet50 --device cuda:0 --betas 0.9,0.95
        --per_device_train_batch_size=8 optimizer.name=AdamW +trainer.precision=bf16-mixed --sizes [1,2,3]
        --max_tokens 131072 --total_tokens 10B --pin-memory data.yaml facebook/wav2vec2-base-960h lightgbm pix2pixHD
        --run_name llama3_8b_lora_r16_lr2e-4_bs128_seed42 shard-{{000..099}}.tar out/lr=0.1/last Qwen/Qwen2.5-VL-7B
        mistralai/Mixtral-8x7B-v0.1 vit_base_patch16_224 efficientnet_b0 yolov8x.yaml --nproc_per_node=8
        --init tcp://10.0.0.1:29500 --out /nowhere/run_2026-01-02/checkpoints --head LlamaForCausalLM {app}""".split()
    arguments += [f"my {KEY}.pt", "", "full_shard auto_wrap"]
    assert recorded(work, app, arguments)[0] == arguments


@pytest.mark.parametrize(
    ("alphabet", "form", "most_kept"),
    [
        (ALPHANUMERIC + "+/", "x" * 40, 0),
        (ALPHANUMERIC + "-_", "x" * 22, 2),
        (ALPHANUMERIC, "xxxxxx-xxxxxx-xxxxxx", 20),
    ],
)
def test_random_tokens_are_told_from_words(work, app, alphabet, form, most_kept):
    chance = random.Random(1)
    tokens = ["".join(chance.choice(alphabet) if mark == "x" else mark for mark in form) for _ in range(400)]
    assert len(set(tokens) & set(recorded(work, app, tokens)[0])) <= most_kept


def test_variables(work, app):
    kept = {
        "CUDA_VISIBLE_DEVICES": "GPU-8932f937-d72c-4106-c12f-20bd9faed9f6",
        "LD_LIBRARY_PATH": "/nix/store/9x2k7q1m4z8w3v6b5n0c-cuda/lib:/opt/lib",
        "PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:128,expandable_segments:True,backend:cudaMallocAsync",
        "XLA_FLAGS": "--xla_gpu_enable_latency_hiding_scheduler=true --xla_dump_to=/tmp/dump",
        "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
        "NCCL_SOCKET_IFNAME": "^docker0,enp65s0f0",
        "NCCL_ALGO": "allreduce:ring",
        "TORCH_CUDA_ARCH_LIST": "8.0;9.0",
        "NCCL_DEBUG_FILE": "/nowhere/nccl.%h.%p.log",
        "NCCL_IB_HCA": "=mlx5_0:1,mlx5_1:1",
    }
    masked = {"CUDA_REPO_URL": f"https://me:{KEY}@mirror.example/", "NVIDIA_API_KEYS": "plain", "NCCL_X": KEY}
    text = recorded(work, app, env=kept | masked | {"TORCHELASTIC_RUN_ID": KEY})[1]
    assert [name for name, value in kept.items() if f"{name}={value}" not in text] == []
    assert KEY not in text and "plain" not in text and "https://***@mirror.example/" in text


def test_jobs_with_masked_ids_stay_apart(work, app):
    for job, rank in [("a", 0), ("b", 0), ("b", 1)]:
        work.run(app, env={"TORCHELASTIC_RUN_ID": KEY + job, "RANK": rank})
    assert len(work.calls("cudaSetDevice")) == 2
