# The tests again, with the reader and the shim under AddressSanitizer and UndefinedBehaviorSanitizer.
SANITIZED = $(BUILD)/sanitized
SANITIZERS = -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZED_TESTS = $(addprefix tests/,shim reader convert diagnose crash export) --ignore=tests/shim/test_tables.py
# These take long for their volume alone, and smaller cases run the same code.
VOLUMINOUS = only_the_end_of_a_long_trace or 5M-5242880 or 10-sampled-env or (test_every_routine and not cusparse)

# The shim has a runtime of its own, for x86-64 alone. Elsewhere it is tested as it is.
ifeq ($(ARCH),x86_64)
# Clear of libasan's, which some of the traced programs have.
SHADOW_OFFSET = 0x200000000000
ADDRESS_RUNTIME = $(SANITIZED)/address_runtime.o
SHIM_SANITIZERS = -fsanitize=kernel-address,undefined -fsanitize-undefined-trap-on-error \
    -fasan-shadow-offset=$(SHADOW_OFFSET) --param asan-stack=1 --param asan-globals=1 \
    --param asan-instrumentation-with-call-threshold=100000
SHIM_SANITIZER_LINK = $(ADDRESS_RUNTIME) \
    $(patsubst %,-Xlinker --wrap=%,arena_allocate pages_map pages_unmap memcpy mempcpy memmove memset)

$(ADDRESS_RUNTIME): tests/sanitized/address_runtime.c
	@mkdir -p $(@D)
	@$(CC) $(BASE_FLAGS) -O1 -g -fPIC -fvisibility=hidden -DSHADOW_OFFSET=$(SHADOW_OFFSET) -c -o $@ $<
	@$(RM) $(SANITIZED)/libgputrace.so

$(SANITIZED)/planted_faults: tests/sanitized/planted_faults.c $(ADDRESS_RUNTIME) $(wildcard shim/base/*) $(COMMON_SOURCES)
	@$(CC) $(filter-out -MMD -MP,$(BASE_FLAGS)) -O1 -g $(SHIM_SANITIZERS) -o $@ $< $(SHIM_SANITIZER_LINK) \
	    $(patsubst %,shim/base/%.c,text pages lock map) common/block.c -llz4

sanitized-programs: $(SANITIZED)/planted_faults
endif

.PHONY: sanitized-programs test-sanitized

sanitized-programs: test-programs
	@scripts/packages.sh install fuzz
	@$(MAKE) --no-print-directory -s $(JOBS) BUILD=$(SANITIZED) CC=clang CFLAGS="-O1 -g" \
	    READER_FLAGS="$(SANITIZERS) -fsanitize=fuzzer-no-link" $(SANITIZED)/gputrace $(SANITIZED)/reader_fuzz
	@$(MAKE) --no-print-directory -s $(JOBS) BUILD=$(SANITIZED) CFLAGS="-O1 -g $(SHIM_SANITIZERS)" LTO= \
	    LDFLAGS="$(SHIM_SANITIZER_LINK)" $(SANITIZED)/libgputrace.so
	@$(MAKE) --no-print-directory -s $(JOBS) BUILD=$(SANITIZED)/threads CFLAGS="-O1 -g" LTO= \
	    READER_FLAGS=-fsanitize=thread $(SANITIZED)/threads/gputrace
	@ln -sfn ../sim $(SANITIZED)/sim
	@ln -sfn ../describe $(SANITIZED)/describe

test-sanitized: sanitized-programs
	@ASAN_OPTIONS=detect_leaks=0:exitcode=99:quarantine_size_mb=32:verify_asan_link_order=0 UBSAN_OPTIONS=exitcode=99 \
	    GPUTRACE_BUILD=$(abspath $(SANITIZED)) $(TEST_PYTHON) -m pytest $(PYTEST_FLAGS) \
	    $(SANITIZED_TESTS) tests/sanitized tests/fuzz -k 'not ($(VOLUMINOUS))'
