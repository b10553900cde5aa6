#include "tools/libraries/op_rules.h"

#include "tools/libraries/module.h"

#include <ctype.h>
#include <stdio.h>

/* "cudnnSoftmaxForward" gives "softmax_fwd", "ncclAllReduce" "all_reduce" and "cublasSaxpy_v2" "saxpy". */
static void name_after_function(char *kind, size_t size, const char *name) {
    static const char *const short_forms[][2] = {{"Forward", "fwd"}, {"Backward", "bwd"}};
    const char *start = name + strspn(name, "abcdefghijklmnopqrstuvwxyz");
    size_t length = 0;
    for (const char *at = start; *at && *at != '_' && length + 5 < size; at++) {
        if (at > start && isupper((unsigned char)*at) &&
            (islower((unsigned char)at[-1]) || islower((unsigned char)at[1])))
            kind[length++] = '_';
        kind[length++] = (char)tolower((unsigned char)*at);
        for (size_t i = 0; i < COUNT_OF(short_forms); i++) {
            if (span_starts(span_of(at), short_forms[i][0])) {
                length += (size_t)snprintf(kind + length, size - length, "%s", short_forms[i][1] + 1);
                at += strlen(short_forms[i][0]) - 1;
            }
        }
    }
    kind[length] = '\0';
}

static void describe_nothing(struct op_draft *draft, const struct objects *objects, const struct arguments *arguments) {
    (void)draft, (void)objects, (void)arguments;
}

struct op_rule op_rule_for(const struct function *function) {
    const struct library_module *module = module_of(function->signature->family);
    struct op_rule rule = {0};
    for (const struct op_pattern *pattern = module->operations; pattern && pattern->functions; pattern++) {
        if (name_matches(function->name, pattern->functions)) {
            rule = (struct op_rule){.purpose = pattern->purpose, .describe = pattern->describe};
            snprintf(rule.kind, sizeof rule.kind, "%s", pattern->kind);
            return rule;
        }
    }
    if (function->traits & (TRAIT_COMPUTE | TRAIT_COLLECTIVE)) {
        rule.purpose = PURPOSE_EXECUTE;
        rule.describe = module->describe_other ? module->describe_other : describe_nothing;
        name_after_function(rule.kind, sizeof rule.kind, function->name);
    }
    return rule;
}
