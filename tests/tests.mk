include tests/sim/sim.mk tests/gpu/gpu.mk tests/demo/demo.mk tests/sanitized/sanitized.mk tests/fuzz/fuzz.mk tests/ports.mk

# Only a recipe expands these, so nothing is fetched for a plain build.
TEST_PYTHON = $(shell $(FETCH) test)/bin/python
LINTERS = $(shell $(FETCH) lint)/bin
PYTEST = GPUTRACE_BUILD=$(abspath $(BUILD)) $(TEST_PYTHON) -m pytest $(PYTEST_FLAGS)
PYTEST_FLAGS ?= -n auto --maxprocesses 4
JOBS = -j$(shell nproc)

UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/*_test.c))

# The recorder without the hooks, so that it can be linked into a program.
RECORDER_SOURCES := $(wildcard $(addsuffix /*,$(addprefix shim/,base store process record))) shim/arch/$(ARCH).c \
	shim/device/declared.c shim/timing/mean.c shim/timing/schedule.c tests/unit/plain_copy.c $(COMMON_SOURCES)

$(BUILD)/unit/shim_%: tests/unit/shim_%.c $(RECORDER_SOURCES) $(wildcard common/*.h)
	@mkdir -p $(@D)
	$(call announce,Linking $@)$(CC) $(filter-out -MMD -MP,$(BASE_FLAGS)) -O1 -g $(UNIT_FLAGS) -pthread -o $@ $(filter %.c %.S,$^) -llz4 -lcmocka

$(BUILD)/unit/shim_threads_test: UNIT_FLAGS = -fsanitize=thread -Wno-tsan
$(BUILD)/unit/shim_base_test: UNIT_FLAGS = -fsanitize=address,undefined -fno-sanitize-recover=all

$(BUILD)/unit/%: tests/unit/%.c $(filter-out %/main.c.o,$(READER_OBJECTS))
	@mkdir -p $(@D)
	$(call announce,Linking $@)$(CC) $(BASE_FLAGS) $(CFLAGS) $(READER_FLAGS) -o $@ $(filter %.c %.o,$^) $(READER_LIBS) -lcmocka

# Chosen tests fetch what they need themselves. For a whole suite that comes first, or it would upset the tests of timing.
CHOSEN = $(TESTS)$(filter -k%,$(PYTEST_FLAGS))
prefetch = $(if $(CHOSEN),,$(FETCH) $(1) >/dev/null)

# Files that are fast, and in which few tests need a download.
QUICK_TESTS = tests/unit \
    $(patsubst %,tests/shim/test_%.py,loader calling recording blocked_signals short_path secrets) \
    $(patsubst %,tests/crash/test_crash_%.py,capture handlers report) \
    $(patsubst %,tests/diagnose/test_diagnose_%.py,libraries queues steps xids) \
    $(patsubst %,tests/reader/test_%.py,attention_masks capped_reading command_line endings habits kernels layers libs) \
    $(patsubst %,tests/reader/test_%.py,reading run_command runs samples)

.PHONY: check test test-frameworks own-programs test-programs lint tables bench

own-programs:
	@scripts/packages.sh install build fetch test
	+@$(SUBMAKE) all $(UNIT_TESTS)

test-programs: own-programs
	@scripts/packages.sh install go
	@$(call prefetch,test viewers promtool cuda10 cuda11 cuda12 cuda13 nvcc math11 math12 math13 driver12 driver13 pythons)
	+@$(SUBMAKE) sim

check: own-programs
	@GPUTRACE_TEST_SCOPE=quick $(PYTEST) -m 'not slow' $(QUICK_TESTS)

test: $(if $(CHOSEN),own-programs,test-programs)
	@$(if $(CHOSEN),GPUTRACE_TEST_SCOPE=chosen) $(PYTEST) \
	    $(or $(TESTS),tests $(addprefix --ignore=tests/,frameworks fuzz sanitized aarch64 packages))

test-frameworks: test-programs
	@scripts/packages.sh install browser
	@$(call prefetch,torch torch-newest trainers frameworks onnxruntime notebook)
	@$(PYTEST) $(or $(TESTS),tests/frameworks)

lint:
	@scripts/packages.sh install build fetch test lint
	@scripts/lint.sh $(LINTERS)

tables:
	@scripts/packages.sh install build fetch
	@$(TEST_PYTHON) scripts/generate_tables.py

bench: test-programs
	@scripts/packages.sh install bench
	@GPUTRACE_BUILD=$(abspath $(BUILD)) $(PYTHON) scripts/benchmark.py $(BENCH)
