"""Every routine of the math libraries gets a reproducer that builds against NVIDIA's headers, or a stated refusal."""

import re
import subprocess

import pytest
import simulator
from harness import ROOT, fetched

HEADERS = ["cublas_v2", "cufftXt", "curand", "cusolverDn", "cusolverSp_LOWLEVEL_PREVIEW", "cusolverRf", "cusparse"]
INCLUDES = "".join(f"#include <{name}.h>\n" for name in [*HEADERS, "cuda_runtime_api", "stdint"])
SONAMES = {"cublas": 13, "cufft": 12, "curand": 10, "cusolver": 12, "cusparse": 12}
# The other types and widths differ only in their elements.
TWINS = r"cu(blas|sparse|solver(Dn|Sp))[DCZH][A-Z]?[a-z].*|.*_64"
REFUSED = {
    r"cufftXtExecDescriptor\w*": "several GPUs",
    r"cusolverRf\w+": "factors of a matrix",
    "cusparseSpMMOp": "custom operators",
    # Only the device knows how many entries these work on.
    r"cusparse[SX](csr2(ge)?bsr(Nnz)?|(ge)?bsr2csr|bsrxmv|\w+_compress)": "holds indices",
}


def declared_in_c(include):
    text = subprocess.run(["gcc", "-E", "-P", "-xc", "-", *include], input=INCLUDES, text=True, capture_output=True)
    return set(re.findall(r"(\w+)\s*\(", text.stdout))


def functions_of(library, declared):
    for line in (ROOT / "common/api/functions.txt").read_text().splitlines():
        name, versions, family, _, effects, role, *parameters = (line + ";" * 5).split(";")
        if family == library and name in declared and not re.fullmatch(TWINS, name):
            yield name, effects.split(","), role, [each.split(",") for each in parameters if each]


def kind_of(c_type):
    return re.sub(r"const |Const| \*", "", c_type)


def argument(parameter, place, handles):
    name, c_type, access, kind, *_ = parameter
    if kind.startswith("handle"):
        return handles.get(kind_of(c_type), "0") if access == "value" else "host"
    if "*" in c_type:
        return f"device + {4096 * place}" if access == "value" else "host"
    if re.search("[iI]dxType|(Ind|Offsets)Type", name):
        return "2"
    if c_type in ("float", "double"):
        return "1.0"
    return "4" if re.fullmatch("[iu](32|64)", kind) else "0"


def call(function, handles, **given):
    name, _, _, parameters = function
    values = [given.get(each[0]) or argument(each, place, handles) for place, each in enumerate(parameters)]
    return f"((int (*)()){name})({', '.join(each if '.' in each else f'(long)({each})' for each in values)});\n"


@pytest.mark.parametrize("library", SONAMES)
def test_every_routine(work, library):
    include = [f"-isystem{fetched(stack)}/include" for stack in ("math13", "cuda13", "nvcc")]
    declared = declared_in_c(include)
    functions = {each[0]: each for each in functions_of(library, declared)}
    borrowed = [each for each in functions_of("cusparse", declared) if each[0] == "cusparseCreateMatDescr"]
    handles, main, stand_ins = {}, "", {library: "", "cusparse": ""}
    for function in [*borrowed * (library == "cusolver"), *functions.values()]:
        name, _, role, parameters = function
        made = int(role.split(",")[1]) if role.startswith("create") else None
        listed = ", ".join(f"{'double' if each[1] == 'double' else 'void *'} a{i}" for i, each in enumerate(parameters))
        store = "" if made is None else f"*(int *)a{made} = {100000 + 64 * len(handles)};"
        stand_ins["cusparse" if name.startswith("cusparse") else library] += (
            f"int {name}({listed}) {{ {store} return 0; }}\n"
        )
        if made is not None and kind_of(parameters[made][1]) not in handles:
            variable = f"made[{len(handles)}]"
            main += call(function, handles, **{parameters[made][0]: f"&{variable}"})
            handles[kind_of(parameters[made][1])] = variable
    routines = [each for each in functions.values() if "compute" in each[1]]
    main += "".join(call(each, handles) for each in routines)
    libraries = [work.library(f"lib{name}.so.{SONAMES[name]}", source) for name, source in stand_ins.items()]
    prototypes = "".join(f"int {name}();\n" for name in [*functions, "cusparseCreateMatDescr", "cudaMalloc"])
    start = "static long made[64], host[512]; char *device; cudaMalloc(&device, 1 << 20);"
    flags = [*libraries, f"-Wl,-rpath,{work.path}", *simulator.flags("cudart")]
    work.compile("app", f"{prototypes}int main() {{ {start}\n{main} }}", *flags)
    assert work.run().returncode == 0

    ids = {each["function"]: each["id"] for each in work.json("calls")}
    bodies = []
    for name, *_ in routines:
        done = work.gputrace("repro", "--call", ids[name], status=(0, 2))
        reason = next((text for pattern, text in REFUSED.items() if re.fullmatch(pattern, name)), None)
        assert reason in done.stderr if reason else done.returncode == 0, done.stderr
        if not reason:
            bodies.append(f"int of_{name}(void) {done.stdout.split('int main(void)')[1]}")
    helpers = "#define CHECK(...) (void)(__VA_ARGS__)\nvoid *device_memory(size_t), *host_memory(size_t);\n"
    (work.path / "all.c").write_text(INCLUDES + "#include <stdio.h>\n" + helpers + "".join(bodies))
    strict = ["-fsyntax-only", "-std=c11", "-Wall", "-Wextra", "-Werror", "-Wno-deprecated-declarations"]
    built = subprocess.run(["gcc", *strict, *include, work.path / "all.c"], text=True, capture_output=True)
    assert built.returncode == 0 and len(bodies) > 5, built.stderr
