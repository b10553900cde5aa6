# `make gpu-check`, described in docs/device-timing.md. It fetches nothing, and needs no package to be installed.
NVCC ?= nvcc
GPU_PROBES := $(BUILD)/gpu/probe-static $(BUILD)/gpu/probe-shared

.PHONY: gpu-probes gpu-check
gpu-probes: $(GPU_PROBES)

$(BUILD)/gpu/probe.o: tests/gpu/probe.cu
	@mkdir -p $(@D)
	$(NVCC) -O2 -Xcompiler -Wall,-Wextra -c -o $@ $<

# By its full name and with a run path, since a toolkit from wheels has no libcudart.so, and none is on the loader's path.
GPU_TOOLKIT = $(dir $(realpath $(shell command -v $(NVCC))))..
GPU_RUNTIME = $(firstword $(wildcard $(GPU_TOOLKIT)/lib64/libcudart.so.* $(GPU_TOOLKIT)/lib/libcudart.so.*))

$(BUILD)/gpu/probe-static: $(BUILD)/gpu/probe.o
	$(NVCC) -cudart static -L$(GPU_TOOLKIT)/lib -o $@ $< -ldl -lpthread

$(BUILD)/gpu/probe-shared: $(BUILD)/gpu/probe.o
	$(CXX) -pthread -o $@ $< $(if $(GPU_RUNTIME),$(GPU_RUNTIME) -Xlinker -rpath=$(dir $(GPU_RUNTIME)),-lcudart) -ldl

# The probes are built only once a GPU is known to be there.
gpu-check:
	@$(PYTHON) tests/gpu/check.py --build $(BUILD) --only-look
	@$(MAKE) --no-print-directory -s gpu-probes
	@$(PYTHON) tests/gpu/check.py --build $(BUILD)
