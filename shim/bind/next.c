#include "shim/bind/next.h"

#include "shim/bind/dynamic.h"

/* Weak, so that the shim does not come to depend on the loader by name. */
#pragma weak _r_debug

#define NEXT_NAME(name) {#name, sizeof #name - 1},
#define NEXT_HOOK_NAME(name, chooser) {#name, sizeof #name - 1},
static const struct {
    char text[23];
    uint8_t length;
} names[] = {FOR_EACH_NEXT(NEXT_NAME) FOR_EACH_MASK_USER(NEXT_HOOK_NAME) FOR_EACH_LONG_JUMP(NEXT_HOOK_NAME)};

static void *found[NEXT_COUNT];

struct link_map *next_first_object(void) {
    return _r_debug.r_map;
}

struct link_map *next_own_object(void) {
    struct link_map *map = next_first_object();
    while (map && map->l_ld != _DYNAMIC)
        map = map->l_next;
    return map;
}

static void *find_from(const struct link_map *map, enum next_function function) {
    for (; map; map = map->l_next) {
        struct dynamic dynamic = dynamic_of(map);
        void *address = dynamic_address(&dynamic, (struct span){names[function].text, names[function].length});
        if (address && map->l_ld != _DYNAMIC)
            return address;
    }
    return NULL;
}

/* The walk ends at libc or sooner, among objects that are never unloaded, so it needs no lock. */
void *next_function(enum next_function function) {
    void *address = LOAD(found[function]);
    if (!address) {
        address = find_from(next_own_object(), function);
        /* Loaded by dlopen rather than preloaded, the shim comes after libc. */
        STORE(found[function], address = address ? address : find_from(next_first_object(), function));
    }
    return address;
}

enum next_function next_function_named(const char *name) {
    enum next_function function = 0;
    while (function < NEXT_COUNT && strcmp(name, names[function].text) != 0)
        function++;
    return function;
}
