# libFuzzer on the reader's commands.
FUZZ_SECONDS ?= 1800

$(BUILD)/reader_fuzz: tests/fuzz/reader_fuzz.c $(filter-out %/main.c.o,$(READER_OBJECTS))
	$(call announce,Linking $@)$(CC) $(BASE_FLAGS) $(CFLAGS) $(SANITIZERS) -fsanitize=fuzzer -Wl,--wrap=exit -o $@ \
	    $(filter %.c %.o,$^) $(READER_LIBS)

.PHONY: fuzz

fuzz: sanitized-programs
	@mkdir -p $(SANITIZED)/fuzz/corpus $(SANITIZED)/fuzz/traces
	@PYTHONPATH=tests/support $(PYTHON) tests/fuzz/seeds.py $(SANITIZED)/fuzz/corpus
	cd $(SANITIZED)/fuzz && ASAN_OPTIONS=detect_leaks=0 ../reader_fuzz -print_final_stats=1 \
	    -entropic_scale_per_exec_time=1 -close_fd_mask=3 -timeout=20 -max_total_time=$(FUZZ_SECONDS) corpus
