"""A kernel's name keeps what tells it from the others, however little room it has."""

import json
import re

import pytest
import timed
from harness import Workspace


def cutlass(variant):
    return f"void cutlass::Kernel2<cutlass_80_tensorop_bf16_s16816gemm_relu_bf16_{variant}>(Params)"


def xmma(tile):
    return f"sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize{tile}_warpgroupsize2x1x1_execute_segment_k_off_cublas"


def fill(element):
    arguments = f"at::native::FillFunctor<{element}>, std::array<char*, 1ul>"
    return f"void at::native::vectorized_elementwise_kernel<4, {arguments}, Padding<{'int, ' * 30}int> >({arguments})"


TELLING = {
    cutlass("256x128_64x3_tn_align1"): "align1",
    cutlass("256x128_64x3_tn_align8"): "align8",
    xmma("128x256x64"): "128x256",
    xmma("256x128x64"): "256x128",
    fill("float"): "float",
    fill("c10::BFloat16"): "BFloat16",
    f"triton_poi_fused_{'add_mul_' * 20}17": "17",
}
# Only their signs differ.
TWINS = [f"void twin<{'int, ' * 40}int{sign}>()" for sign in ("*", "&")]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("names"))
    timed.build(work, "for (int i = 1; i < argc; i++) launch(argv[i], 0); OK(cuCtxSynchronize())")
    timed.run(work, "cupti", *TELLING, *TWINS)
    return work


def check(names):
    assert len(set(names)) == len(TELLING) + len(TWINS)
    assert [name for name, word in zip(names, TELLING.values(), strict=False) if word not in name] == []


@pytest.mark.parametrize("options", [("--sort", "first"), ("--slowest", "9")])
@pytest.mark.parametrize("columns", [80, 120, 200])
def test_in_text(job, columns, options):
    lines = job.gputrace("kernels", *options, env={"COLUMNS": columns}).stdout.split("\n\n")[1].splitlines()
    assert max(map(len, lines)) <= columns
    check([line.split("  ")[0] for line in lines[1:]])


def test_in_the_report(job):
    data = json.loads(re.search(r'id="data">(.*?)</script>', job.gputrace("report", "-o", "-").stdout)[1])
    check([row["name"] for row in sorted(data["kernels"]["items"], key=lambda row: row["appearance"])])
