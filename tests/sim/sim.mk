# The simulated GPU stack, described in docs/simulator.md.
BUILD ?= build
PYTHON ?= python3
SIM := $(BUILD)/sim

# Only a recipe expands these, so nothing is fetched until a stand-in is really built.
SIM_CUDA12 = $(eval SIM_CUDA12 := $(shell $(PYTHON) scripts/fetch.py cuda12))$(SIM_CUDA12)
SIM_CUDA13 = $(eval SIM_CUDA13 := $(shell $(PYTHON) scripts/fetch.py cuda13))$(SIM_CUDA13)

# There is a set of libraries for each CUDA major. Only the stack of 13 has NCCL's header.
SIM_FOLDER_12 := $(SIM)
SIM_FOLDER_13 := $(SIM)/13
SIM_INCLUDE_12 = -isystem $(SIM_CUDA12)/include -idirafter $(SIM_CUDA13)/include
SIM_INCLUDE_13 = -isystem $(SIM_CUDA13)/include

# NVIDIA's prototypes fix the parameters, and a stand-in ignores many. Every call keeps its frame for backtraces.
SIM_FLAGS = -std=gnu11 -D_GNU_SOURCE -Itests/sim -DCUDA_ENABLE_DEPRECATED -Wall -Wextra -Wno-unused-parameter \
    -Wno-deprecated-declarations $(WERROR) -O2 -g -fPIC -fno-semantic-interposition -pthread -fno-optimize-sibling-calls
SIM_LINK = $(CC) -shared -pthread -o $@ $(filter %.o,$^) -Wl,-soname,$(@F),-z,defs -ldl
SIM_HEADERS := $(wildcard tests/sim/*/*.h)
SIM_VERSIONED := -Wl,--default-symver
SIM_RESIDENT := -Wl,-z,nodelete

# The objects of the folder $(2), compiled with the headers of the major $(1).
sim_objects = $(patsubst tests/sim/%.c,$(SIM)/obj/$(1)/%.o,$(wildcard tests/sim/$(2)/*.c tests/sim/$(2)/per_thread/*.c)) \
    $(patsubst tests/sim/%.c,$(SIM)/obj/$(1)/%.ptsz.o,$(wildcard tests/sim/$(2)/per_thread/*.c))

.PHONY: sim
sim: $(SIM)/nvml/libnvidia-ml.so.1

# In a folder of its own: a framework that finds an NVML asks it much more than this one answers.
$(SIM)/nvml/libnvidia-ml.so.1: $(call sim_objects,12,nvml)
	@mkdir -p $(@D)
	@$(SIM_LINK)

# The shared core has a folder of its own, so a stand-in that is copied elsewhere finds it, but not the driver.
$(SIM)/core/libgpusim.so: $(call sim_objects,12,core)
	@mkdir -p $(@D)
	@$(SIM_LINK) $(SIM_RESIDENT)

# $(1) is the major, $(2) the library's folder, $(3) its soname's number, $(4) the major whose headers its sources
# are compiled with, $(5) "client" if it calls the driver, and $(6) extra linker flags.
define sim_library
sim: $(SIM_FOLDER_$(1))/lib$(2).so.$(3)

$(SIM)/obj/$(1)/$(2).generated.o: $(call sim_objects,$(4),$(2)) tests/sim/generate.py scripts/pins.py
	@mkdir -p $$(@D)
	@$$(PYTHON) tests/sim/generate.py $(1) $(2) $$(SIM_CUDA12) $$(SIM_CUDA13) $$(filter %.o,$$^) >$$(@:.o=.c)
	@$$(CC) $$(SIM_FLAGS) -O0 -c -o $$@ $$(@:.o=.c)

$(SIM_FOLDER_$(1))/lib$(2).so.$(3): $(call sim_objects,$(4),$(2)) $(if $(5),$(call sim_objects,$(1),$(5))) \
    $(SIM)/obj/$(1)/$(2).generated.o $(SIM)/core/libgpusim.so
	@mkdir -p $$(@D)
	$$(call announce,Linking $$@)$$(SIM_LINK) -L$(SIM)/core -lgpusim '-Wl,--enable-new-dtags,-rpath,$$$$ORIGIN:$(abspath $(SIM))/core' \
	    -Wl,-Bsymbolic,--version-script,tests/sim/exports.map $(6)
	@ln -sf $$(@F) $$(@D)/lib$(2).so
endef

define sim_set
$(SIM)/obj/$(1)/%.o: tests/sim/%.c $(SIM_HEADERS) tests/sim/sim.mk
	@mkdir -p $$(@D)
	@$$(CC) $$(SIM_FLAGS) $$(SIM_INCLUDE_$(1)) -c -o $$@ $$<

$(SIM)/obj/$(1)/%.ptsz.o: tests/sim/%.c $(SIM_HEADERS) tests/sim/sim.mk
	@mkdir -p $$(@D)
	@$$(CC) $$(SIM_FLAGS) $$(SIM_INCLUDE_$(1)) -DCUDA_API_PER_THREAD_DEFAULT_STREAM -c -o $$@ $$<

$(call sim_library,$(1),cuda,1,12,,$(SIM_RESIDENT) -liberty)
$(call sim_library,$(1),cudart,$(1),$(1),client,$(SIM_VERSIONED))
$(call sim_library,$(1),cublas,$(1),$(1),client,$(SIM_VERSIONED))
$(call sim_library,$(1),cublasLt,$(1),$(1),client,$(SIM_VERSIONED))
$(call sim_library,$(1),cudnn,9,$(1),client,$(SIM_VERSIONED))
$(call sim_library,$(1),cupti,$(1),$(1),,$(SIM_VERSIONED) $(SIM_RESIDENT))
$(call sim_library,$(1),nccl,2,$(1),client,$(SIM_RESIDENT))
endef

$(eval $(call sim_set,12))
$(eval $(call sim_set,13))
