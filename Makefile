BUILD ?= build
CFLAGS ?= -O2 -g
PYTHON ?= python3
WERROR ?= $(if $(CI),-Werror)

ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null)))
BASE_FLAGS = -std=c11 -D_GNU_SOURCE -I. -Wall -Wextra $(WERROR) -MMD -MP
FETCH = $(PYTHON) scripts/fetch.py
# $(call announce,WHAT) starts a command that shows as one short line: whole with V=1, and not at all with -s.
SILENT := $(findstring s,$(firstword -$(MAKEFLAGS)))
announce = $(if $(V),,@$(if $(SILENT),,echo "$(1)" && ))
COMMON_SOURCES := $(wildcard common/*.c) common/api_text.S

.PHONY: all check-packages clean
all: $(BUILD)/libgputrace.so $(BUILD)/gputrace

check-packages:
	@CC="$(CC)" CPPFLAGS="$(CPPFLAGS)" scripts/packages.sh check build

clean:
	rm -rf $(BUILD)

include shim/shim.mk tools/tools.mk packaging/packaging.mk tests/tests.mk
