#include "tools/render/order.h"

struct sort_value {
    bool is_known;
    int64_t number;
    double real;
    char *text;
};

/* A getter may demangle a name, so each value is read once. */
struct sort_row {
    void *row;
    struct sort_value *values;
};

static bool has_word(const char *words, const char *word) {
    for (struct span rest = span_of(words ? words : ""); rest.length;)
        if (span_is(span_cut(&rest, '|'), word))
            return true;
    return false;
}

char *order_words(const struct table *table) {
    struct column_list all = table_select(table, "all");
    struct text words = {0};
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i]->sort_words)
            text_format(&words, "%s%s", words.length ? "|" : "", all.items[i]->sort_words);
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i]->unit < UNIT_NESTED && !has_word(text_string(&words), all.items[i]->key))
            text_format(&words, "%s%s", words.length ? "|" : "", all.items[i]->key);
    free(all.items);
    return text_take(&words);
}

static struct column_list sorting_columns(struct order order) {
    struct column_list all = table_select(order.table, "all");
    const char *key = order.word;
    for (size_t i = 0; i < all.count; i++)
        key = has_word(all.items[i]->sort_words, order.word) ? all.items[i]->key : key;
    char *keys = string_format("%s,%s", key, order.table->ties ? order.table->ties : "");
    struct column_list columns = table_select(order.table, keys);
    free(keys);
    free(all.items);
    return columns;
}

const struct column *order_column(struct order order) {
    struct column_list columns = sorting_columns(order);
    const struct column *first = columns.items[0];
    free(columns.items);
    return first;
}

static struct sort_value read_value(const struct column *column, const void *whole, const void *row) {
    struct cell cell = {.form = FORM_JSON, .whole = whole};
    column_read(column, &cell, row);
    struct sort_value value = {cell.is_known, cell.number, cell.real, NULL};
    if (cell.text.text)
        value.text = string_format("%.*s", (int)cell.text.length, cell.text.text);
    text_free(&cell.buffer);
    return value;
}

static int compare_values(const struct sort_value *a, const struct sort_value *b, enum unit unit) {
    if (!a->is_known || !b->is_known)
        return COMPARE(b->is_known, a->is_known);
    if (a->text && b->text)
        return strcmp(a->text, b->text);
    if (unit_is_real(unit))
        return COMPARE(b->real, a->real);
    return unit >= UNIT_COUNT ? COMPARE(b->number, a->number) : COMPARE(a->number, b->number);
}

static int compare_rows(const void *left, const void *right, void *context) {
    const struct sort_row *a = left, *b = right;
    const struct column_list *columns = context;
    int order = 0;
    for (size_t i = 0; !order && i < columns->count; i++)
        order = compare_values(&a->values[i], &b->values[i], columns->items[i]->unit);
    return order ? order : COMPARE(a->values, b->values);
}

void order_sort(struct order order, const void *whole, void *rows, size_t count) {
    struct column_list columns = sorting_columns(order);
    struct sort_row *sorted = allocate(count * sizeof *sorted);
    struct sort_value *values = allocate(count * columns.count * sizeof *values);
    for (size_t i = 0; i < count; i++) {
        memcpy(&sorted[i].row, (char *)rows + i * sizeof(void *), sizeof(void *));
        sorted[i].values = values + i * columns.count;
        for (size_t j = 0; j < columns.count; j++)
            sorted[i].values[j] = read_value(columns.items[j], whole, sorted[i].row);
    }
    qsort_r(sorted, count, sizeof *sorted, compare_rows, &columns);
    for (size_t i = 0; i < count; i++)
        memcpy((char *)rows + i * sizeof(void *), &sorted[i].row, sizeof(void *));
    for (size_t i = 0; i < count * columns.count; i++)
        free(values[i].text);
    free(values);
    free(sorted);
    free(columns.items);
}
