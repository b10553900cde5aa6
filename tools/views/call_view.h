/* A call with its descriptors expanded. Use these at the call's TRACE_BEGIN, when the objects are as it found them. */
#pragma once

#include "tools/render/table.h"
#include "tools/state/model.h"
#include "tools/state/work.h"

/* What a call's row needs besides the call. */
struct call_setting {
    const struct model *model;
    struct place place;
    const char *range; /* or NULL */
    uint64_t op_id;    /* or 0 */
};

/* Rows are struct call, and the whole is a struct call_setting. */
extern const struct table call_table;

/* The row of a call, for a reader that follows neither ranges nor operations. */
void call_write(struct json *json, const char *key, const struct model *model, const struct call *call);

/* "returned", "in_flight", "unwound" or "lost". */
const char *call_outcome_name(const struct call *call);

/* The members of `args`, without braces. */
void call_write_arguments(struct json *json, const struct model *model, const struct call *call);

/* The value of one argument, without its key. */
void call_write_argument(struct json *json, const struct model *model, const struct arguments *arguments, int index);

/* Escaped text: "function(name=value, ...) = result <duration>". */
void call_add_text(struct text *text, const struct model *model, const struct call *call);

/* The type of an untyped alpha or beta, as data_type.h names it. Empty when unknown. */
const char *call_scale_type(const struct objects *objects, const struct arguments *arguments);
