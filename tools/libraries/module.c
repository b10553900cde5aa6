#include "tools/libraries/module.h"

#include "tools/libraries/operators/operators.h"

const struct library_module *module_of(enum family family) {
    static const struct library_module unknown = {.describe_other = describe_operator};
    static const struct library_module *const modules[FAMILY_COUNT] = {
        &unknown,
#define LIBRARY(constant, ...) &module_##constant,
#include "common/api/libraries.def"
#undef LIBRARY
    };
    return modules[family];
}

const struct allowance *allowance_of(const struct function *function) {
    const struct allowance *allowance = module_of(function->signature->family)->allowances;
    for (; function->role == ROLE_CREATE && allowance && allowance->makers; allowance++)
        if (name_matches(function->name, allowance->makers))
            return allowance;
    return NULL;
}

static bool is_always_created(struct span type) {
    for (enum family family = FAMILY_NONE; family < FAMILY_COUNT; family++)
        if (module_of(family)->created_types && span_matches(type, module_of(family)->created_types))
            return true;
    return false;
}

enum handle_state handle_judge(const struct objects *objects, const struct parameter *parameter, uint64_t handle,
                               const struct object *object, const struct call *user, const struct call **cause) {
    enum handle_state state = objects_judge(objects, parameter, handle, object, user, cause);
    if ((state != HANDLE_FAILED && state != HANDLE_NEVER_CREATED) || is_always_created(parameter_base_type(parameter)))
        return state;
    *cause = NULL;
    return HANDLE_UNKNOWABLE;
}

const char *function_text_find(const struct function_text *list, struct span function) {
    while (list && list->functions && !span_matches(function, list->functions))
        list++;
    return list ? list->text : NULL;
}
