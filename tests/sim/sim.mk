# The simulated GPU stack, described in docs/simulator.md.
BUILD ?= build
PYTHON ?= python3
SIM := $(BUILD)/sim

# Only a recipe expands these, so nothing is fetched until a stand-in is really built.
SIM_CUDA12 = $(eval SIM_CUDA12 := $(shell $(PYTHON) scripts/fetch.py cuda12))$(SIM_CUDA12)
SIM_CUDA13 = $(eval SIM_CUDA13 := $(shell $(PYTHON) scripts/fetch.py cuda13))$(SIM_CUDA13)

# NVIDIA's prototypes fix the parameters, and a stand-in ignores many. Every call keeps its frame for backtraces.
SIM_FLAGS = -std=gnu11 -D_GNU_SOURCE -Itests/sim -isystem $(SIM_CUDA12)/include -idirafter $(SIM_CUDA13)/include \
    -DCUDA_ENABLE_DEPRECATED -Wall -Wextra -Wno-unused-parameter -Wno-deprecated-declarations $(WERROR) \
    -O1 -g -fPIC -pthread -fno-optimize-sibling-calls
SIM_LINK = $(CC) -shared -pthread -o $@ $(filter %.o,$^) -Wl,-soname,$(@F),-z,defs -ldl
SIM_HEADERS := $(wildcard tests/sim/*/*.h)
SIM_SONAMES := libcuda.so.1 libcudart.so.12 libcublas.so.12 libcublasLt.so.12 libcudnn.so.9 libcupti.so.12 libnccl.so.2

sim_objects = $(patsubst tests/sim/%.c,$(SIM)/obj/%.o,$(wildcard tests/sim/$(1)/*.c tests/sim/$(1)/per_thread/*.c)) \
    $(patsubst tests/sim/%.c,$(SIM)/obj/%.ptsz.o,$(wildcard tests/sim/$(1)/per_thread/*.c))

.PHONY: sim
sim: $(addprefix $(SIM)/,$(SIM_SONAMES)) $(SIM)/nvml/libnvidia-ml.so.1

# In a folder of its own: a framework that finds an NVML asks it much more than this one answers.
$(SIM)/nvml/libnvidia-ml.so.1: $(SIM)/obj/nvml/nvml.o
	@mkdir -p $(@D)
	@$(SIM_LINK)

$(SIM)/obj/%.o: tests/sim/%.c $(SIM_HEADERS) tests/sim/sim.mk
	@mkdir -p $(@D)
	@$(CC) $(SIM_FLAGS) -c -o $@ $<

$(SIM)/obj/%.ptsz.o: tests/sim/%.c $(SIM_HEADERS) tests/sim/sim.mk
	@mkdir -p $(@D)
	@$(CC) $(SIM_FLAGS) -DCUDA_API_PER_THREAD_DEFAULT_STREAM -c -o $@ $<

# The shared core has a folder of its own, so a stand-in that is copied elsewhere finds it, but not the driver.
$(SIM)/core/libgpusim.so: $(call sim_objects,core)
	@mkdir -p $(@D)
	@$(SIM_LINK) -Wl,-z,nodelete

# $(1) is the library's folder, $(2) its soname's number, $(3) extra objects, $(4) extra linker flags.
define sim_library
$(SIM)/obj/$(1).generated.o: $(call sim_objects,$(1)) tests/sim/generate.py scripts/pins.py
	@$$(PYTHON) tests/sim/generate.py $(1) $$(SIM_CUDA12) $$(SIM_CUDA13) $$(filter %.o,$$^) >$$(@:.o=.c)
	@$$(CC) $$(SIM_FLAGS) -O0 -c -o $$@ $$(@:.o=.c)

$(SIM)/lib$(1).so.$(2): $(call sim_objects,$(1)) $(SIM)/obj/$(1).generated.o $(3) $(SIM)/core/libgpusim.so
	$$(call announce,Linking $$@)$$(SIM_LINK) -L$(SIM)/core -lgpusim '-Wl,--enable-new-dtags,-rpath,$$$$ORIGIN:$(abspath $(SIM))/core' \
	    -Wl,-Bsymbolic,--version-script,tests/sim/exports.map $(4)
	@ln -sf $$(@F) $(SIM)/lib$(1).so
endef

SIM_CLIENT := $(call sim_objects,client)
SIM_VERSIONED := -Wl,--default-symver
SIM_RESIDENT := -Wl,-z,nodelete
$(eval $(call sim_library,cuda,1,,$(SIM_RESIDENT)))
$(eval $(call sim_library,cudart,12,$(SIM_CLIENT),$(SIM_VERSIONED)))
$(eval $(call sim_library,cublas,12,$(SIM_CLIENT),$(SIM_VERSIONED)))
$(eval $(call sim_library,cublasLt,12,$(SIM_CLIENT),$(SIM_VERSIONED)))
$(eval $(call sim_library,cudnn,9,$(SIM_CLIENT),$(SIM_VERSIONED)))
$(eval $(call sim_library,cupti,12,,$(SIM_VERSIONED) $(SIM_RESIDENT)))
$(eval $(call sim_library,nccl,2,$(SIM_CLIENT),$(SIM_RESIDENT)))
