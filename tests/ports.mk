# The shim's tests again on other platforms, and the tests of the packages.
PORTABLE_TESTS = $(patsubst %,tests/shim/test_%.py,loader calling recording blocked_signals short_path) \
    $(patsubst %,tests/crash/test_crash_%.py,capture handlers)
PYTEST_ON = GPUTRACE_BUILD=$(abspath $(BUILD)) GPUTRACE_TEST_SHIM=$(abspath $(2)) \
    $(PLATFORMS) $(1) $(TEST_PYTHON) -m pytest $(PYTEST_FLAGS)
OLD_GLIBC ?= 2.17

.PHONY: test-aarch64 test-old-glibc test-gvisor test-packages

# Debian's start files and outline atomics have no landing pads, so a shim that enforces them has to do without.
# The linker warns of the archives that lack them too, whose functions -fplt calls directly.
test-aarch64: aarch64
	@scripts/packages.sh install test
	+@$(SUBMAKE) all && compiler=$$($(PLATFORMS) aarch64 compiler) && \
	$(SUBMAKE) BUILD=$(BUILD)/aarch64-bti CC="$$compiler" \
	    PROTECTION_aarch64="$(PROTECTION_aarch64) -mno-outline-atomics -fplt" \
	    LDFLAGS="-nostartfiles -Wl,-z,force-bti,--defsym,__dso_handle=_DYNAMIC" \
	    $(BUILD)/aarch64-bti/libgputrace.so
	@$(call PYTEST_ON,aarch64,$(BUILD)/aarch64/libgputrace.so) $(PORTABLE_TESTS) tests/aarch64

test-old-glibc: dist
	@scripts/packages.sh install test
	@$(call PYTEST_ON,glibc-$(OLD_GLIBC),$(BUILD)/stage/portable/usr/lib/gputrace/libgputrace.so) $(PORTABLE_TESTS)

test-packages: dist dist-aarch64
	@scripts/packages.sh install test dist-test
	+@$(SUBMAKE) sim
	@$(PYTEST) tests/packages

GVISOR_TESTS = $(PORTABLE_TESTS) tests/shim/test_timing.py tests/reader/test_run_command.py
GVISOR_PYTORCH = 'tests/frameworks/test_newest.py::test_training_is_recorded_and_read[torch]'

# The sandbox has no network, so everything is fetched before. PyTorch starts first, since it takes longest.
test-gvisor: own-programs
	@scripts/packages.sh install sandbox
	@$(FETCH) torch-newest >/dev/null
	+@$(SUBMAKE) sim
	@GPUTRACE_BUILD=$(abspath $(BUILD)) $(PYTHON) scripts/sandbox.py $(TEST_PYTHON) -m pytest $(PYTEST_FLAGS) \
	    -m 'not slow' $(or $(TESTS),$(GVISOR_PYTORCH) $(GVISOR_TESTS))
