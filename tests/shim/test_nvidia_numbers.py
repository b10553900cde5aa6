"""The shim is built without NVIDIA's headers. Here its numbers and its parsing of records meet the real ones."""

import re

import pytest
from harness import ROOT, fetched, real_stack

BACKEND = {
    "DESCRIPTOR_ENGINE": "CUDNN_BACKEND_ENGINE_DESCRIPTOR",
    "DESCRIPTOR_ENGINE_CONFIG": "CUDNN_BACKEND_ENGINECFG_DESCRIPTOR",
    "DESCRIPTOR_KNOB_CHOICE": "CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR",
    "CONFIG_ENGINE": "CUDNN_ATTR_ENGINECFG_ENGINE",
    "CONFIG_KNOB_CHOICES": "CUDNN_ATTR_ENGINECFG_KNOB_CHOICES",
    "PLAN_ENGINE_CONFIG": "CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG",
    "PLAN_WORKSPACE_SIZE": "CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE",
    "KNOB_TYPE": "CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE",
    "KNOB_VALUE": "CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE",
    "ENGINE_GLOBAL_INDEX": "CUDNN_ATTR_ENGINE_GLOBAL_INDEX",
    "TYPE_INT64": "CUDNN_TYPE_INT64",
    "TYPE_KNOB_TYPE": "CUDNN_TYPE_KNOB_TYPE",
    "TYPE_DESCRIPTOR": "CUDNN_TYPE_BACKEND_DESCRIPTOR",
    "ALGORITHM_SIZE": "sizeof(cublasLtMatmulAlgo_t)",
    "HEURISTIC_RESULT_SIZE": "sizeof(cublasLtMatmulHeuristicResult_t)",
}
DRIVER = {
    "ATTRIBUTE_MULTIPROCESSORS": "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT",
    "ATTRIBUTE_MAJOR": "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR",
    "ATTRIBUTE_MINOR": "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR",
    "DRIVER_NOT_READY": "CUDA_ERROR_NOT_READY",
    "DRIVER_CAPTURE_IMPLICIT": "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT",
    "CAPTURE_MODE_RELAXED": "CU_STREAM_CAPTURE_MODE_RELAXED",
}
CUPTI = {
    "KIND_MEMCPY": "CUPTI_ACTIVITY_KIND_MEMCPY",
    "KIND_MEMSET": "CUPTI_ACTIVITY_KIND_MEMSET",
    "KIND_CONCURRENT_KERNEL": "CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL",
    "KIND_PEER_MEMCPY": "CUPTI_ACTIVITY_KIND_MEMCPY2",
    "FLUSH_FORCED": "CUPTI_ACTIVITY_FLAG_FLUSH_FORCED",
    "DOMAIN_DRIVER_API": "CUPTI_CB_DOMAIN_DRIVER_API",
    "ATTRIBUTE_POOL_LIMIT": "CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT",
    "SITE_ENTER": "CUPTI_API_ENTER",
    "ERROR_OTHER_SUBSCRIBER": "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED",
    "END_OF_RECORDS": "CUPTI_ERROR_MAX_LIMIT_REACHED",
    "CALLBACK_SITE": "offsetof(CUpti_CallbackData, callbackSite)",
    "CALLBACK_CORRELATION": "offsetof(CUpti_CallbackData, correlationId)",
}
AFTER_CUDA_11 = {
    "STATE_MESSAGE": "offsetof(CUpti_StateData, notification.message)",
    "DOMAIN_STATE": "CUPTI_CB_DOMAIN_STATE",
    "STATE_FATAL_ERROR": "CUPTI_CBID_STATE_FATAL_ERROR",
    "CUDNN_PARTS_MISMATCH": "CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH",
    "CUDNN_PART_MISSING": "CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED",
    "DEVICE_PROPERTIES": "CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR",
    "PROPERTIES_DEVICE": "CUDNN_ATTR_DEVICEPROP_DEVICE_ID",
    "PROPERTIES_JSON": "CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION",
    "TYPE_INT32": "CUDNN_TYPE_INT32",
    "TYPE_CHAR": "CUDNN_TYPE_CHAR",
}
TIMES = {"RECORD_START": "start", "RECORD_END": "end"}
TRANSFER = TIMES | {"COPY_BYTES": "bytes", "COPY_DEVICE": "deviceId", "COPY_STREAM": "streamId"}
IN_GRAPH = {"COPY_NODE": "graphNodeId", "COPY_GRAPH": "graphId"}
WITHOUT_GRAPH_ID = ["CUpti_ActivityMemcpy3", "CUpti_ActivityMemset2"]
RECORDS = {
    "Kernel": TIMES
    | {"KERNEL_DEVICE": "deviceId", "KERNEL_STREAM": "streamId", "KERNEL_CORRELATION": "correlationId"}
    | {"KERNEL_GRID": "gridX", "KERNEL_BLOCK": "blockX", "KERNEL_NAME": "name"}
    | {"KERNEL_NODE": "graphNodeId", "KERNEL_GRAPH": "graphId"},
    "Memcpy": TRANSFER
    | IN_GRAPH
    | {"COPY_CORRELATION": "correlationId", "COPY_RUNTIME_CORRELATION": "runtimeCorrelationId"},
    "Memset": TRANSFER | IN_GRAPH | {"COPY_CORRELATION": "correlationId"},
    "MemcpyPtoP": TRANSFER | {"PEER_COPY_CORRELATION": "correlationId"},
}
FIRST_OF_CUDA_11 = {"Kernel": 5, "Memcpy": 3, "Memset": 2, "MemcpyPtoP": 2}
LT_ATTRIBUTES = ["ID", "TILE_ID", "SPLITK_NUM", "REDUCTION_SCHEME", "CTA_SWIZZLING", "CUSTOM_OPTION", "STAGES_ID"]
HEADERS = "".join(f"#include <{name}.h>\n" for name in ("stddef", "cuda", "cupti", "cudnn", "cublasLt"))


def numbers_in(*patterns):
    text = "".join(file.read_text() for pattern in patterns for file in ROOT.glob(pattern))
    return {name: int(value) for name, value in re.findall(r"^ *([A-Z][A-Z0-9_]+) = (\d+),?$", text, re.MULTILINE)}


def versions(stack, record):
    """Each form of the record since CUDA 11.0 that the headers have, oldest first."""
    text = "".join(file.read_text() for file in (fetched(stack) / "include").glob("cupti_activity*.h"))
    found = {int(number) for number in re.findall(rf"}} *CUpti_Activity{record}(\d+);", text)}
    return [f"CUpti_Activity{record}{number}" for number in sorted(found) if number >= FIRST_OF_CUDA_11[record]]


@pytest.mark.parametrize("stack", ["cuda11", "cuda12", "cuda13"])
def test_numbers_match_the_headers(work, stack):
    ours = numbers_in("shim/device/*.[ch]", "shim/timing/cupti_layout.h", "tests/gpu/workload.py")
    theirs = BACKEND | DRIVER | CUPTI | (AFTER_CUDA_11 if stack != "cuda11" else {})
    claims = [f"{ours[name]} == {expression}" for name, expression in theirs.items()]
    for record, fields in RECORDS.items():
        assert versions(stack, record)
        for form in versions(stack, record):
            known = {
                name: field for name, field in fields.items() if field != "graphId" or form not in WITHOUT_GRAPH_ID
            }
            claims += [f"{ours[name]} == offsetof({form}, {field})" for name, field in known.items()]
    claims += [f"{number} == CUBLASLT_ALGO_CONFIG_{name}" for number, name in enumerate(LT_ATTRIBUTES)]
    claims += ["offsetof(cublasLtMatmulHeuristicResult_t, algo) == 0", "CU_STREAM_CAPTURE_STATUS_NONE == 0"]
    claims += [f"CUDA_VERSION / 1000 <= {ours['NEWEST_KNOWN_CUPTI']}", "CU_EVENT_DEFAULT == 0"]
    claims += ["(long)CU_STREAM_LEGACY == 1 && (long)CU_STREAM_PER_THREAD == 2"]
    source = HEADERS + "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    work.compile("numbers.o", source, "-c", *real_stack(stack))


def test_every_number_of_the_layout_is_checked():
    checked = {*CUPTI, *AFTER_CUDA_11, "NEWEST_KNOWN_CUPTI"}.union(*RECORDS.values())
    assert set(numbers_in("shim/timing/cupti_layout.h")) <= checked


PARSING = r"""
#include <cupti.h>
#include "shim/timing/cupti_records.c"
_Alignas(8) uint8_t buffer[4096]; size_t used;
#define ADD(Type, record_kind, ...) \
    (*(Type *)(buffer + used) = (Type){.kind = CUPTI_ACTIVITY_KIND_##record_kind, __VA_ARGS__}, used += sizeof(Type))
#define COMMON(id) .start = 1000, .end = 1000 + 10 * id, .deviceId = 2, .streamId = 7, .correlationId = id
int main(void) {
    for (int id = 1; id <= 4; id++) correlation_add(id, (struct submission){{100 + id}});
    ADD(Kernel, CONCURRENT_KERNEL, COMMON(1), .name = "gemm",
        .gridX = 1, .gridY = 2, .gridZ = 3, .blockX = 4, .blockZ = 6);
    ADD(Memcpy, MEMCPY, COMMON(9), .runtimeCorrelationId = 2, .bytes = 64);
    ADD(CUpti_ActivityAPI, DRIVER, .start = 1, .end = 2);
    ADD(Memset, MEMSET, COMMON(3), .bytes = 32);
    ADD(MemcpyPtoP, MEMCPY2, COMMON(4), .bytes = 16);
    ADD(Kernel, CONCURRENT_KERNEL, .start = 1000);
    for (CUpti_Activity *record = 0; cuptiActivityGetNextRecord(buffer, used, &record) == 0;) {
        struct record read;
        enum record_outcome outcome = cupti_record_read((uint8_t *)record, &read);
        struct activity_event a = read.activity; const char *name = read.name; a.serial = read.submission.origin.serial;
        if (outcome != RECORD_TIMED) puts(outcome == RECORD_OTHER ? "other" : "untimed");
        else printf("kind %lu, call %lu, %lu ns on %lu:%lu, %s %lu%lu%lu %lu%lu%lu, %lu bytes\n", a.work, a.serial,
                    a.nanoseconds, a.device_plus_one - 1, a.stream, name ?: "-", a.grid[0], a.grid[1], a.grid[2],
                    a.block[0], a.block[1], a.block[2], a.bytes);
    }
}"""


# The CUPTI of "cuda13" walks no records without a driver. That of "nvcc" is 13.0.
@pytest.mark.parametrize("stack", ["cuda11", "cuda12", "nvcc"])
def test_records_are_parsed_as_the_real_cupti_walks_them(work, stack):
    newest = "".join(f"#define {record} {versions(stack, record)[-1]}\n" for record in RECORDS)
    work.compile("app", newest + PARSING, f"-I{ROOT}", *real_stack(stack, "cupti"))
    assert work.run(traced=False).stdout.splitlines() == [
        "kind 0, call 101, 10 ns on 2:7, gemm 123 406, 0 bytes",
        "kind 1, call 102, 90 ns on 2:7, - 000 000, 64 bytes",
        "other",
        "kind 2, call 103, 30 ns on 2:7, - 000 000, 32 bytes",
        "kind 1, call 104, 40 ns on 2:7, - 000 000, 16 bytes",
        "untimed",
    ]
