/* Reading the GPUSIM_* variables. */
#include "core/sim.h"

long long sim_setting(const char *variable, long long fallback) {
    const char *value = getenv(variable);
    return value && *value ? (long long)sim_quantity(value) : fallback;
}

uint64_t sim_quantity(const char *text) {
    static const struct {
        const char *suffix;
        uint64_t factor;
    } units[] = {{"", 1},   {"K", 1 << 10}, {"M", 1 << 20},  {"G", 1 << 30},
                 {"ns", 1}, {"us", 1000},   {"ms", 1000000}, {"s", 1000000000}};
    char *suffix;
    const uint64_t number = strtoull(text, &suffix, 10);
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (suffix != text && strcmp(suffix, units[i].suffix) == 0)
            return number * units[i].factor;
    fprintf(stderr, "gpusim: \"%s\" in a GPUSIM_ variable is not a quantity\n", text);
    abort();
}

bool sim_next_item(const char **list, struct sim_item *item) {
    if (!*list || !**list)
        return false;
    const size_t length = strcspn(*list, ",");
    snprintf(item->text, sizeof item->text, "%.*s", (int)length, *list);
    *list += length + ((*list)[length] == ',');
    char *rest = item->text;
    for (size_t i = 0; i < COUNT_OF(item->fields); i++)
        item->fields[i] = rest ? strsep(&rest, ":") : "";
    return true;
}

bool sim_has_item(const char *variable, const char *name) {
    struct sim_item item;
    for (const char *list = getenv(variable); sim_next_item(&list, &item);)
        if (strcmp(item.fields[0], name) == 0)
            return true;
    return false;
}
