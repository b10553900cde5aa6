PLATFORM = $(PYTHON) scripts/platforms.py
JOBS = -j$(shell nproc)
.PHONY: aarch64 portable
aarch64:
	@scripts/packages.sh install build fetch cross
	@$(MAKE) --no-print-directory -s $(JOBS) BUILD=$(BUILD)/aarch64 CC="$$($(PLATFORM) aarch64 compiler)" all

# libiberty has no package for the old glibc, but the machine's own archive needs nothing new.
portable:
	@scripts/packages.sh install build fetch
	@mkdir -p $(BUILD)/portable/include
	@ln -sfn /usr/include/libiberty $(BUILD)/portable/include/libiberty
	@bundled=$$($(FETCH) bundled) && $(MAKE) --no-print-directory -s $(JOBS) BUILD=$(BUILD)/portable \
	    CC="$$($(PLATFORM) glibc-2.17 compiler)" CPPFLAGS="-isystem $$bundled/include -isystem $(BUILD)/portable/include" \
	    LDFLAGS="-L$$bundled/lib -Wl,-rpath-link,$$bundled/lib" \
	    READER_FLAGS="-Wl,--disable-new-dtags,-rpath,'\$$\$$ORIGIN/../lib/gputrace'" all
