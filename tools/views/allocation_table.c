#include "tools/render/units.h"
#include "tools/views/memory_view.h"
#include "tools/views/site_view.h"

static void get_kind(struct cell *cell, const void *allocation) {
    static const char *const names[] = {"device", "managed", "stream-ordered", "virtual", "array", "pinned"};
    cell_string(cell, names[((const struct allocation *)allocation)->kind]);
}

static void get_end(struct cell *cell, const void *row) {
    const struct allocation *allocation = row;
    cell_number(cell, allocation->is_live ? -1 : allocation->end_ns);
}

static void get_held(struct cell *cell, const void *row) {
    const struct allocation *allocation = row;
    cell_number(cell, allocation->is_live ? -1 : allocation->end_ns - allocation->start_ns);
}

static void show_call(struct cell *cell, const void *row) {
    const struct allocation *allocation = row;
    if (allocation->call_id)
        text_add_unsigned(cell_text(cell), allocation->call_id);
    else
        cell_string(cell, "dropped");
}

static void show_start(struct cell *cell, const void *allocation) {
    text_add(cell_text(cell), unit_duration(((const struct allocation *)allocation)->start_ns).text);
}

static void show_held(struct cell *cell, const void *row) {
    const struct allocation *allocation = row;
    text_add(cell_text(cell),
             allocation->is_live ? "never freed" : unit_duration(allocation->end_ns - allocation->start_ns).text);
}

static const struct column columns[] = {
    {"id", "id", UNIT_ID, PART(allocation, call_id, get_id),
     "of the call that made it; unknown if the size cap dropped that", .show = show_call, .exported_as = "call_id"},
    {"function", "function", UNIT_TEXT, PART(allocation, function, get_characters), "that made it"},
    {"site", "line", UNIT_NESTED, PART(allocation, stack, get_site_of_stack), "[where](#sites) it was made",
     COLUMN_SPARSE | COLUMN_CUT_START | COLUMN_CODE},
    {"kind", "kind", UNIT_TEXT, GET(get_kind), "`device`, `managed`, `stream-ordered`, `virtual`, `array` or `pinned`"},
    {"device", "device", UNIT_ID, MEMBER(allocation, device), "that it is on"},
    {"address", "address", UNIT_ADDRESS, PART(allocation, address, get_signed),
     "or the handle of an array or of virtual memory"},
    {"bytes", "size", UNIT_BYTES, MEMBER(allocation, bytes), "unknown for an array"},
    {"start_ns", "after", UNIT_TIME, PART(allocation, start_ns, get_signed), "when it was made", .show = show_start},
    {"end_ns", "freed", UNIT_TIME, GET(get_end), "when it was freed; unknown if it never was"},
    {"held_ns", "held for", UNIT_DURATION, GET(get_held), "the time between the two", .show = show_held},
};

const struct table allocation_table = {
    .name = "allocations",
    .meaning = "An allocation, in `largest` of `memory`. Exports have them all.",
    COLUMNS(columns),
    .in_text = "bytes,site,function,start_ns,held_ns,id",
};

static void show_status(struct cell *cell, const void *row) {
    const struct failed_request *failure = row;
    text_add(cell_text(cell), *failure->status_name ? failure->status_name : unit_count(failure->status).text);
}

static void show_time(struct cell *cell, const void *failure) {
    text_add(cell_text(cell), unit_duration(((const struct failed_request *)failure)->time_ns).text);
}

static const struct column failure_columns[] = {
    {"bytes", "asked for", UNIT_BYTES, MEMBER(failed_request, bytes), "that it asked for"},
    {"held_bytes", "while holding", UNIT_BYTES, MEMBER(failed_request, held_bytes),
     "of the same memory, by this process, at that time"},
    {"pinned", "pinned", UNIT_FLAG, MEMBER(failed_request, is_pinned), "it asked for pinned host memory"},
    {"function", "function", UNIT_TEXT, PART(failed_request, function, get_characters), "that was called"},
    {"site", "line", UNIT_NESTED, PART(failed_request, stack, get_site_of_stack), "[where](#sites) it was asked for",
     COLUMN_SPARSE | COLUMN_CUT_START | COLUMN_CODE},
    {"status", "number", UNIT_ID, PART(failed_request, status, get_signed), "the number that it returned"},
    {"status_name", "status", UNIT_TEXT, PART(failed_request, status_name, get_characters), "that number's name",
     COLUMN_CUT_END, .show = show_status},
    {"id", "id", UNIT_ID, MEMBER(failed_request, call_id), "of the call"},
    {"start_ns", "after", UNIT_TIME, PART(failed_request, time_ns, get_signed), "when it was made", COLUMN_OPTIONAL,
     .show = show_time},
};

const struct table failed_request_table = {
    .name = "failed_requests",
    .meaning = "A request for memory that failed, in `failures` of `memory`.",
    COLUMNS(failure_columns),
    .in_text = "bytes,held_bytes,site,function,status_name,start_ns,id",
};
