#include "tools/libraries/symptoms.h"

#include "tools/libraries/module.h"

const char bad_argument_advice[] =
    "The library rejected an argument: check the values above against the function's documentation.";

/* Words that several libraries share. A library's own list comes first. */
static const struct status_meaning shared[] = {
    {"CU*_STATUS_ALLOC_FAILED", SYMPTOM_LIBRARY_NO_MEMORY | SYMPTOM_VAGUE, 0, NULL},
    {"CU*_STATUS_*ARCH_MISMATCH", SYMPTOM_NO_CODE, 0, NULL},
    {"CU*_STATUS_@(NOT_INITIALIZED|INTERNAL_ERROR*|EXECUTION_FAILED*|MAPPING_ERROR)", SYMPTOM_VAGUE, 0, NULL},
    {"CU*_STATUS_NOT_SUPPORTED*|CU@(DA_ERROR|FFT)_NOT_SUPPORTED|cudaErrorNotSupported", SYMPTOM_DECLINED, 0,
     "The library has no implementation for this combination of shapes, types and layouts."},
    {"CU*_INVALID_VALUE", 0, 0, bad_argument_advice},
    {0},
};

static const struct status_meaning no_meaning;

static const struct status_meaning *find(const struct status_meaning *meaning, const char *name) {
    for (; meaning && meaning->names; meaning++)
        if (name_matches(name, meaning->names))
            return meaning;
    return NULL;
}

const struct status_meaning *status_meaning_by_name(enum family family, const char *name) {
    const struct status_meaning *meaning = find(module_of(family)->statuses, name);
    meaning = meaning ? meaning : find(shared, name);
    return meaning ? meaning : &no_meaning;
}

const struct status_meaning *status_meaning_of_driver(int64_t status) {
    for (const struct status_meaning *meaning = module_DRIVER.statuses; status && meaning->names; meaning++)
        if (meaning->driver_status == status)
            return meaning;
    return &no_meaning;
}
