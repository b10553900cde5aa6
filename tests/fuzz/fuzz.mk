# The reader under AddressSanitizer and UndefinedBehaviorSanitizer: its tests, and a fuzzer.
SANITIZED = $(BUILD)/sanitized
SANITIZERS = -fsanitize=address,undefined -fno-sanitize-recover=all
READER_TESTS = $(filter-out $(patsubst %,tests/test_%.py,gpu_check simulator tables unit),$(wildcard tests/test_*.py))
FUZZ_SECONDS ?= 1800

$(BUILD)/reader_fuzz: tests/fuzz/reader_fuzz.c $(filter-out %/main.c.o,$(READER_OBJECTS))
	$(CC) $(BASE_FLAGS) $(CFLAGS) $(SANITIZERS) -fsanitize=fuzzer -Wl,--wrap=exit -o $@ \
	    $(filter %.c %.o,$^) $(READER_LIBS)

.PHONY: sanitized-programs test-sanitized fuzz

sanitized-programs: test-programs
	@scripts/packages.sh install fuzz
	@$(MAKE) --no-print-directory -s $(JOBS) BUILD=$(SANITIZED) CC=clang CFLAGS="-O1 -g" \
	    READER_FLAGS="$(SANITIZERS) -fsanitize=fuzzer-no-link" $(SANITIZED)/gputrace $(SANITIZED)/reader_fuzz
	@cp $(BUILD)/libgputrace.so $(SANITIZED)/ && ln -sfn ../sim $(SANITIZED)/sim

test-sanitized: sanitized-programs
	@ASAN_OPTIONS=detect_leaks=0:exitcode=99:quarantine_size_mb=32:verify_asan_link_order=0 UBSAN_OPTIONS=exitcode=99 \
	    GPUTRACE_BUILD=$(abspath $(SANITIZED)) $(TEST_PYTHON) -m pytest $(PYTEST_FLAGS) $(READER_TESTS) tests/fuzz

fuzz: sanitized-programs
	@mkdir -p $(SANITIZED)/fuzz/corpus $(SANITIZED)/fuzz/traces
	@$(PYTHON) tests/fuzz/seeds.py $(SANITIZED)/fuzz/corpus
	cd $(SANITIZED)/fuzz && ASAN_OPTIONS=detect_leaks=0 ../reader_fuzz -print_final_stats=1 \
	    -close_fd_mask=3 -timeout=20 -max_total_time=$(FUZZ_SECONDS) corpus
