SHIM_SOURCES := $(wildcard shim/*.c $(foreach folder,base bind crash device frameworks frameworks/* process record search stacks store timing,shim/$(folder)/*.c)) \
                shim/arch/$(ARCH).c shim/arch/$(ARCH).S $(COMMON_SOURCES)
SHIM_OBJECTS := $(SHIM_SOURCES:%=$(BUILD)/shim/%.o)

# The shim does not claim to support shadow stacks: see arch_call_from.
PROTECTION_x86_64 = -fcf-protection=none
PROTECTION_aarch64 = -mbranch-protection=pac-ret+bti
SHIM_FLAGS = -fPIC -fvisibility=hidden -fno-plt $(PROTECTION_$(ARCH)) -ftls-model=initial-exec -U_FORTIFY_SOURCE \
             -ffunction-sections $(LTO)
LTO = -flto=auto
SHIM_LIBS = -static-libgcc -Wl,--wrap=abort -l:liblz4.a -Wl,--push-state,--no-as-needed -ldl -lpthread -Wl,--pop-state

$(BUILD)/libgputrace.so: $(SHIM_OBJECTS)
	$(call announce,Linking $@)$(CC) $(CFLAGS) $(SHIM_FLAGS) $(LDFLAGS) -shared -o $@ $^ $(SHIM_LIBS) \
	    -Wl,-z,now,-z,defs,-z,nodelete,-z,noexecstack,--exclude-libs,ALL,--gc-sections,-Bsymbolic

$(BUILD)/shim/%.o: % | check-packages
	@mkdir -p $(@D)
	$(call announce,Compiling $<)$(CC) $(BASE_FLAGS) $(CPPFLAGS) $(CFLAGS) $(SHIM_FLAGS) -c -o $@ $<

$(BUILD)/shim/common/api_text.S.o: $(wildcard common/api/*.txt)

-include $(SHIM_OBJECTS:.o=.d)
