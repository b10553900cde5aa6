"""Real cuDNN, which does a good deal without a GPU."""

import pytest
from harness import real_stack

PROGRAM = """#include <cudnn.h>
#include <link.h>
static int show(struct dl_phdr_info *object, size_t size, void *unused) {
    return !strstr(object->dlpi_name, "libgputrace") && puts(object->dlpi_name) < 0;
}
int main() {
    cudnnTensorDescriptor_t tensor; cudnnConvolutionDescriptor_t convolution; cudnnRNNDescriptor_t rnn;
    cudnnCreateTensorDescriptor(&tensor); cudnnCreateConvolutionDescriptor(&convolution);
    cudnnCreateRNNDescriptor(&rnn);
    printf("%d\\n", cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NHWC, CUDNN_DATA_HALF, 2, 3, 5, 7));
    printf("%d\\n", cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, -2, 3, 5, 7));
    printf("%d.%d.%d\\n", CUDNN_MAJOR, CUDNN_MINOR, CUDNN_PATCHLEVEL);
    return dl_iterate_phdr(show, NULL);
}"""


@pytest.mark.parametrize("stack", ["cuda10", "cuda11", "cuda12", "cuda13"])
@pytest.mark.parametrize("tags", ["--disable-new-dtags", "--enable-new-dtags"])
def test_same_files_load_and_a_bad_parameter_is_named(work, stack, tags):
    """With a RUNPATH, which dependencies do not inherit, cuDNN finds its parts only as dlopen's true caller."""
    work.compile("app", PROGRAM, *real_stack(stack, "cudnn"), f"-Wl,{tags}")
    good, bad, version, *files = work.run_both_ways().stdout.splitlines()

    calls = work.calls("cudnnSetTensor4dDescriptor")
    assert [(call["status"], call["status_name"]) for call in calls] == [
        (int(good), "CUDNN_STATUS_SUCCESS"),
        (int(bad), "CUDNN_STATUS_BAD_PARAM"),
    ]
    assert (calls[0]["args"]["format"], calls[1]["args"]["n"]) == ("CUDNN_TENSOR_NHWC", -2)

    loaded = [library for library in work.json("libs") if library["path"] and "cudnn" in library["name"]]
    assert {library["name"] for library in loaded} == {file.rpartition("/")[2] for file in files if "libcudnn" in file}
    assert all(f"{library['version']}.".startswith(f"{version}.") for library in loaded)
