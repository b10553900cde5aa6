#include "tools/diagnose/names.h"

uint8_t *functions_classify(const struct catalog *catalog, const char *const *patterns, size_t count) {
    uint8_t *classes = allocate(catalog->functions.count);
    for (size_t i = 0; i < catalog->functions.count; i++)
        for (size_t j = 0; j < count && !classes[i]; j++)
            classes[i] = name_matches(catalog->functions.items[i]->name, patterns[j]) ? (uint8_t)(j + 1) : 0;
    return classes;
}
