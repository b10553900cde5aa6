#include "tools/render/table.h"

#include "tools/base/message.h"

static void add_all(struct column_list *list, const struct table *table) {
    if (table->base)
        add_all(list, table->base);
    for (size_t i = 0; i < table->column_count; i++)
        *VECTOR_PUSH(*list) = &table->columns[i];
}

static const struct column *find_column(const struct table *table, struct column_list all, struct span key) {
    for (size_t i = 0; i < all.count; i++)
        if (span_is(key, all.items[i]->key))
            return all.items[i];
    struct text keys = {0};
    for (size_t i = 0; i < all.count; i++)
        text_format(&keys, "%s,", all.items[i]->key);
    fail("%s has no column '%.*s': choose among %s or all", table->name, (int)key.length, key.text, text_string(&keys));
}

struct column_list table_select(const struct table *table, const char *keys) {
    struct column_list all = {0}, chosen = {0};
    add_all(&all, table);
    if (strcmp(keys, "all") == 0)
        return all;
    struct span rest = span_of(keys);
    do {
        const struct column *column = find_column(table, all, span_cut(&rest, ','));
        *VECTOR_PUSH(chosen) = column;
    } while (rest.length);
    free(all.items);
    return chosen;
}

void table_check_keys(const struct table *table, const char *keys) {
    if (keys)
        free(table_select(table, keys).items);
}

const char *unit_name(enum unit unit) {
    static const char *const names[] = {
        [UNIT_TEXT] = "text",       [UNIT_LINES] = "lines", [UNIT_FLAG] = "flag",
        [UNIT_ADDRESS] = "address", [UNIT_ID] = "id",       [UNIT_TIME] = "time",
        [UNIT_COUNT] = "count",     [UNIT_BYTES] = "bytes", [UNIT_DURATION] = "duration",
        [UNIT_REAL] = "real",       [UNIT_SHARE] = "share", [UNIT_NESTED] = "JSON",
        [UNIT_MEMBERS] = "JSON",
    };
    return names[unit];
}
