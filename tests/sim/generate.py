"""Writes the part of a stand-in library that follows from NVIDIA's headers and exports.

usage: generate.py MAJOR LIBRARY CUDA12_STACK CUDA13_STACK OBJECT...

Every exported function that the objects do not define becomes a counting stub.
"""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

# The real library, and the header and pattern of its statuses. A path starts with the CUDA major of its stack,
# and a star stands for the major that is being built.
LIBRARIES = {
    "cuda": ("13/lib/stubs/libcuda.so", "*/include/cuda.h", r"CUDA_SUCCESS|CUDA_ERROR_\w+"),
    "cudart": ("*/lib/libcudart.so.*", "*/include/driver_types.h", r"cudaSuccess|cudaError\w+"),
    "cublas": ("*/lib/libcublas.so.*", "*/include/cublas_api.h", r"CUBLAS_STATUS_\w+"),
    "cublasLt": ("*/lib/libcublasLt.so.*", "*/include/cublas_api.h", r"CUBLAS_STATUS_\w+"),
    "cudnn": ("*/lib/libcudnn.so.9", "*/include/cudnn_graph.h", r"CUDNN_STATUS_\w+"),
    "cupti": ("*/lib/libcupti.so.*", "*/include/cupti_result.h", r"CUPTI_SUCCESS|CUPTI_ERROR_\w+"),
    "nccl": ("13/lib/libnccl.so.2", "13/include/nccl.h", r"nccl(?:Success|\w*Error|Invalid\w+|InProgress)"),
}

PLAIN = ("void", "return 0;")
# Families whose members all behave alike: the parameters that the stub reads, and its body.
FAMILIES = {
    r"cudnnCreate\w*Descriptor": ("void **descriptor", "return descriptor_create(descriptor);"),
    r"cudnnDestroy\w*Descriptor": ("void *descriptor", "return descriptor_destroy(descriptor);"),
    r"cudnn(?!Get|Set|Find)\w*(Forward|Backward)\w*|cudnn(Add|Op|Reduce|Scale|Set|Transform)Tensor|cudnnCTCLoss\w*": (
        "void *handle",
        "return launch_for_call(handle);",
    ),
    r"cublas(?!Set|Get|Xt)(\w+(_v2|_64|Ex|Batched)|Hgemm|[SDCZ](geam|dgmm|gemm3m))": (
        "void *handle",
        "return launch_for_call(handle);",
    ),
}
PROLOGUE = """#include "core/calls.h"
#include "cuda/entry_points.h"
int descriptor_create(void **), descriptor_destroy(void *), launch_for_call(void *);"""


def functions_in(*nm_arguments):
    listing = subprocess.run(["nm", "--defined-only", *nm_arguments], check=True, capture_output=True, text=True)
    return set(re.findall(r" [TW] (\w+)(?:@.*)?$", listing.stdout, re.MULTILINE))


def status_names(header, pattern):
    names = {value: name for name, value in reversed(re.findall(rf"\b({pattern})\s*=\s*(\d+)\b", header))}
    cases = "".join(f'case {value}: return "{name}";\n' for value, name in names.items())
    signature = '__attribute__((visibility("hidden"))) const char *status_name(int status)'
    return f"{signature} {{\nswitch (status) {{\n{cases}}}\nreturn 0;\n}}"


def size_queries(headers):
    """Stubs for cuDNN's workspace and reserve size queries, whose answers a caller goes on to allocate."""
    for name, parameters in re.findall(r"\b(cudnnGet\w+Sizes?)\(([^)]*)\)\s*;", headers):
        outputs = [bool(re.search(r"size_t\s*\*", parameter)) for parameter in parameters.split(",")]
        body = "".join(f"if (a{i}) *a{i} = 4096;\n" for i, output in enumerate(outputs) if output)
        yield name, (", ".join(f"size_t *a{i}" for i in range(len(outputs))), body + "return 0;")


def entry_points(typedefs):
    """Rows of (name, version, per thread, symbol). A name's second ABI is exported as name_v2, and so on."""
    variants = defaultdict(set)
    for name, version, suffix in re.findall(r"\*\s*PFN_(cu\w+?)_v(\d+)(_pt[sd][sz])?\)", typedefs):
        variants[name].add((int(version), suffix))
    for name, found in sorted(variants.items()):
        for version, suffix in sorted(found):
            abi = sum(1 for other, other_suffix in found if other <= version and not other_suffix)
            yield name, version, bool(suffix), name + (f"_v{abi}" if abi > 1 else "") + suffix


def driver_constants(header):
    version = re.search(r"#define CUDA_VERSION (\d+)", header)[1]
    last_attribute = max(map(int, re.findall(r"\bCU_DEVICE_ATTRIBUTE_\w+\s*=\s*(\d+)", header)))
    return f"const int header_version = {version}, attribute_limit = {last_attribute + 1};"


def callback_ids(header):
    rows = re.findall(r"CUPTI_DRIVER_TRACE_CBID_(cu\w+)\s*=\s*(\d+)", header)
    names = "".join(f'[{number}] = "{name}",\n' for name, number in rows)
    return f'#include "cupti/callback_names.h"\nconst char *const callback_names[CALLBACK_LIMIT] = {{\n{names}}};'


def main(major, library, cuda12, cuda13, *objects):
    def locate(path):
        path = path.replace("*", major)
        return Path({"12": cuda12, "13": cuda13}[path[:2]] + path[2:])

    def read(*paths):
        return "".join(locate(path).read_text(errors="replace") for path in paths)

    real, status_header, status_pattern = LIBRARIES[library]
    exported, written = functions_in("-D", locate(real)), functions_in(*objects)
    special, tables = {}, [status_names(read(status_header), status_pattern)]
    if library == "cuda":
        rows = list(entry_points(read("12/include/cudaTypedefs.h", "13/include/cudaTypedefs.h")))
        exported |= {row[3] for row in rows}
        text = "".join(f'{{"{name}", {version}, {own:d}, {symbol}}},\n' for name, version, own, symbol in rows)
        tables += [f"int {name}(void);" for name in sorted(exported & written)]
        tables.append(f"const struct entry_point entry_points[] = {{\n{text}{{0}}}};")
        tables.append(driver_constants(read("*/include/cuda.h")))
    elif library == "cudnn":
        special = dict(size_queries(read(*(f"*/include/cudnn_{part}.h" for part in ("ops", "cnn", "adv")))))
    elif library == "cupti":
        tables.append(callback_ids(read("*/include/cupti_driver_cbid.h")))

    print(PROLOGUE)
    for name in sorted(exported - written - {"_init", "_fini"}):
        family = next((stub for pattern, stub in FAMILIES.items() if re.fullmatch(pattern, name)), PLAIN)
        parameters, body = special.get(name, family)
        print(f"int {name}({parameters}) {{\nSIM_CALL();\n{body}\n}}")
    print(*tables, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
