# Installation, builds for other platforms, and packages. docs/install.md describes them.
PREFIX ?= /usr/local
ROOT = $(DESTDIR)$(PREFIX)
SHARED_FOLDERS = man/man1 bash-completion/completions zsh/site-functions
PLATFORMS = $(PYTHON) scripts/platforms.py
SUBMAKE = $(MAKE) --no-print-directory -s $(JOBS)

# A new library in /usr/local/lib is found only through the loader's cache.
UPDATE_LOADER_CACHE = if [ -z "$(DESTDIR)" ] && [ "$$(id -u)" = 0 ]; then PATH="$$PATH:/sbin" ldconfig; fi

DESCRIBE_OBJECTS := $(patsubst %,$(BUILD)/reader/%.o,$(wildcard packaging/describe/*.c))

.PHONY: fields install uninstall aarch64 portable dist dist-aarch64

# Built with the rest, so that `sudo make install` builds nothing.
all: $(BUILD)/describe

$(BUILD)/describe: $(DESCRIBE_OBJECTS) $(filter-out %/tools/main.c.o,$(READER_OBJECTS))
	$(call announce,Linking $@)$(CC) $(CFLAGS) $(READER_FLAGS) $(LDFLAGS) -o $@ $^ $(READER_LIBS)

-include $(DESCRIBE_OBJECTS:.o=.d)

fields: $(BUILD)/describe
	$< --fields < docs/fields.md > $(BUILD)/fields.md && cp $(BUILD)/fields.md docs/fields.md

# A cross build names one that runs here.
DESCRIBE ?= $(BUILD)/describe
INSTALLED_READER = $(BUILD)/gputrace

install: $(INSTALLED_READER) $(BUILD)/libgputrace.so $(DESCRIBE)
	$(call announce,Installing into $(ROOT))install -D -m 755 $(INSTALLED_READER) "$(ROOT)/bin/gputrace"
	@install -D -m 644 $(BUILD)/libgputrace.so "$(ROOT)/lib/libgputrace.so"
	@umask 022 && mkdir -p $(foreach folder,$(SHARED_FOLDERS),"$(ROOT)/share/$(folder)") && $(DESCRIBE) "$(ROOT)/share"
	@$(UPDATE_LOADER_CACHE)

uninstall:
	$(call announce,Removing from $(ROOT))rm -f "$(ROOT)/bin/gputrace" "$(ROOT)/lib/libgputrace.so" \
	    "$(ROOT)/share/man/man1/gputrace.1" "$(ROOT)"/share/man/man1/gputrace-*.1 \
	    "$(ROOT)/share/bash-completion/completions/gputrace" "$(ROOT)/share/zsh/site-functions/_gputrace"
	@$(UPDATE_LOADER_CACHE)

# The reader of the tarball and the wheel, which looks first among the libraries that they bring.
$(BUILD)/gputrace-bundled: $(READER_OBJECTS)
	$(call announce,Linking $@)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(READER_LIBS) \
	    -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib/gputrace'

aarch64:
	@scripts/packages.sh install build fetch cross
	+@compiler=$$($(PLATFORMS) aarch64 compiler) && $(SUBMAKE) BUILD=$(BUILD)/aarch64 CC="$$compiler" \
	    all $(BUILD)/aarch64/gputrace-bundled

# conda-forge has no libiberty, but the machine's own archive needs nothing of a newer glibc.
portable:
	@scripts/packages.sh install build fetch dist
	@mkdir -p $(BUILD)/portable/include && ln -sfn /usr/include/libiberty $(BUILD)/portable/include/libiberty
	+@bundled=$$($(FETCH) bundled) && compiler=$$($(PLATFORMS) glibc-2.17 compiler) && \
	$(SUBMAKE) BUILD=$(BUILD)/portable CC="$$compiler" \
	    CPPFLAGS="-isystem $$bundled/include -isystem $(BUILD)/portable/include" \
	    LDFLAGS="-L$$bundled/lib -Wl,-rpath-link,$$bundled/lib" \
	    $(addprefix $(BUILD)/portable/,gputrace-bundled libgputrace.so)

# $(1) is the kind of package, $(2) the build, $(3) its reader, and $(4) the folder that it is installed into.
package = $(SUBMAKE) all && rm -rf $(4) && \
    $(SUBMAKE) BUILD=$(2) INSTALLED_READER=$(2)/$(3) DESCRIBE=$(BUILD)/describe DESTDIR=$(4) PREFIX=/usr \
        -o $(2)/$(3) -o $(2)/libgputrace.so -o $(BUILD)/describe install && \
    PYTHONPATH=scripts $(PYTHON) packaging/package.py $(1) $(4) $(BUILD)/dist

dist: portable
	+@$(call package,debian,$(BUILD),gputrace,$(BUILD)/stage/debian)
	+@$(call package,portable,$(BUILD)/portable,gputrace-bundled,$(BUILD)/stage/portable)
	@$$($(FETCH) dist)/bin/hatchling build -t sdist -d $(BUILD)/dist

dist-aarch64: aarch64
	@scripts/packages.sh install dist
	+@$(call package,debian,$(BUILD)/aarch64,gputrace,$(BUILD)/stage/debian-aarch64)
	+@$(call package,portable,$(BUILD)/aarch64,gputrace-bundled,$(BUILD)/stage/portable-aarch64)
