READER_SOURCES := $(wildcard tools/*.c tools/*/*.c tools/*/*/*.c) $(COMMON_SOURCES)
READER_OBJECTS := $(READER_SOURCES:%=$(BUILD)/reader/%.o)
READER_LIBS = -llz4 -ldw -lelf -liberty -lsqlite3 -lyajl -lz -lm -ldl -pthread

$(BUILD)/gputrace: $(READER_OBJECTS)
	$(call announce,Linking $@)$(CC) $(CFLAGS) $(READER_FLAGS) $(LDFLAGS) -o $@ $^ $(READER_LIBS)

$(BUILD)/reader/%.o: % | check-packages
	@mkdir -p $(@D)
	$(call announce,Compiling $<)$(CC) $(BASE_FLAGS) $(CPPFLAGS) $(CFLAGS) $(READER_FLAGS) -c -o $@ $<

# The compiler does not list what .incbin reads.
$(BUILD)/reader/tools/report/page.c.o: $(wildcard tools/report/page/*)
$(BUILD)/reader/tools/doctor/frameworks.c.o: tools/doctor/probe.py
$(BUILD)/reader/common/api_text.S.o: $(wildcard common/api/*.txt)

-include $(READER_OBJECTS:.o=.d)
