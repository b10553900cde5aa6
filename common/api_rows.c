#include "common/api_rows.h"

extern const char api_functions[], api_functions_end[], api_types[], api_types_end[], api_lookups[], api_lookups_end[];

struct span api_field(struct span row, int index) {
    while (index--)
        span_cut(&row, ';');
    return span_cut(&row, ';');
}

static bool is_before(struct span a, struct span b) {
    int order = memcmp(a.text, b.text, a.length < b.length ? a.length : b.length);
    return order < 0 || (order == 0 && a.length < b.length);
}

static struct span row_at(const char *start, const char *end) {
    struct span rest = {start, (size_t)(end - start)};
    return span_cut(&rest, '\n');
}

static struct span row_after(struct span row, const char *end) {
    return row_at(row.text + row.length + 1, end);
}

static struct span first_row_from(struct span name, const char *table, const char *end) {
    const char *low = table, *high = end;
    while (low < high) {
        const char *newline = memrchr(low, '\n', (size_t)(high - low) / 2);
        struct span row = row_at(newline ? newline + 1 : low, end);
        if (is_before(api_field(row, 0), name))
            low = row.text + row.length + 1;
        else
            high = row.text;
    }
    return row_at(low, end);
}

static struct span find(struct span name, unsigned version, const char *variant, const char *table, const char *end) {
    struct span row = first_row_from(name, table, end);
    for (; row.length && span_equals(api_field(row, 0), name); row = row_after(row, end))
        if (row_applies(row, version) && (!variant || span_is(api_field(row, 2), variant)))
            return row;
    return (struct span){0};
}

/* nvJitLink exports each function once for every minor release, as __nvJitLinkCreate_12_9. */
static struct span plain_name(struct span name) {
    if (!span_starts(name, "__nvJitLink"))
        return name;
    name = (struct span){name.text + 2, name.length - 2};
    return span_cut(&name, '_');
}

struct span api_function(struct span name, unsigned version) {
    return find(plain_name(name), version, NULL, api_functions, api_functions_end);
}

struct span api_type(struct span name, unsigned version) {
    return find(name, version, NULL, api_types, api_types_end);
}

struct span api_function_from(struct span name) {
    return first_row_from(name, api_functions, api_functions_end);
}

struct span api_function_after(struct span row) {
    return row_after(row, api_functions_end);
}

struct span api_lookup(struct span name, unsigned cuda_version, bool per_thread) {
    struct span row = {0};
    if (per_thread)
        row = find(name, cuda_version, "per-thread", api_lookups, api_lookups_end);
    if (!row.length)
        row = find(name, cuda_version, "legacy", api_lookups, api_lookups_end);
    return api_field(row, 3);
}
