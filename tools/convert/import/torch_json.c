/* Streams torch.profiler's JSON through YAJL, and gathers the fields of one object at a time. */
#include "tools/base/progress.h"
#include "tools/convert/import/sources.h"
#include "tools/convert/import/torch_event.h"
#include "tools/trace/limits.h"

#include <ctype.h>
#include <yajl/yajl_parse.h>

enum {
    CHUNK = 256 << 10,
    DEEPEST = 64,
    LONGEST_VALUE = 32 << 10,
    EVENT_OPENING = 64, /* from an event's brace to the end of its first key */
};

/* What a list or an object is, which says where its members go. */
enum place {
    IN_NOTHING,
    IN_FILE,
    IN_JOB,
    IN_EVENTS,
    IN_EVENT,
    IN_ARGUMENTS,
    IN_DEVICES,
    IN_DEVICE,
    IN_VALUE, /* a list that is one field's value */
    IN_OTHER,
};

struct parser {
    struct recording *recording;
    yajl_handle yajl;
    uint8_t places[DEEPEST + 1];
    size_t depth;
    enum key key;
    struct text *value; /* that the next token goes to, or NULL */
    struct fields file, object;
    size_t bytes_without_end; /* of an event */
    bool has_events, is_pytorchs, is_lost;
};

static void add_to_value(struct parser *parser, struct span token) {
    struct text *value = parser->value;
    if (value->length && value->bytes[value->length - 1] != '[' && !span_is(token, "]"))
        text_add_char(value, ',');
    size_t room = value->length < LONGEST_VALUE ? LONGEST_VALUE - value->length : 0;
    text_add_span(value, (struct span){token.text, token.length < room ? token.length : room});
    parser->value = room ? value : NULL;
}

static int on_number(void *context, const char *text, size_t length) {
    struct parser *parser = context;
    if (parser->value)
        add_to_value(parser, (struct span){text, length});
    return true;
}

/* An empty one in a list must still hold its place. */
static int on_string(void *context, const unsigned char *text, size_t length) {
    bool is_blank = !length && ((struct parser *)context)->places[((struct parser *)context)->depth] == IN_VALUE;
    return is_blank ? on_number(context, "-", 1) : on_number(context, (const char *)text, length);
}

static int on_key(void *context, const unsigned char *text, size_t length) {
    struct parser *parser = context;
    enum place place = parser->places[parser->depth];
    enum key key = parser->key = place == IN_OTHER ? KEY_OTHER : key_named((struct span){(const char *)text, length});
    if (place == IN_ARGUMENTS && key >= KEY_PHASE && key <= KEY_DURATION)
        key = key == KEY_NAME ? KEY_LABEL : KEY_OTHER;
    struct fields *fields = place <= IN_JOB ? &parser->file : &parser->object;
    if ((parser->value = key < KEYS_WITH_VALUES ? &fields->values[key] : NULL))
        parser->value->length = 0;
    return true;
}

static int enter(struct parser *parser, enum place place) {
    if (parser->depth == DEEPEST) {
        recording_refuse(parser->recording, "is nested more than %d deep, which no profiler's file is", DEEPEST);
        return false;
    }
    parser->places[++parser->depth] = place;
    parser->value = place == IN_VALUE ? parser->value : NULL;
    parser->key = KEY_OTHER;
    return true;
}

static int on_object(void *context) {
    struct parser *parser = context;
    enum place around = parser->places[parser->depth];
    if (around == IN_EVENTS || around == IN_DEVICES)
        fields_clear(&parser->object);
    return enter(parser, around == IN_EVENTS                                  ? IN_EVENT
                         : around == IN_EVENT && parser->key == KEY_ARGUMENTS ? IN_ARGUMENTS
                         : around == IN_DEVICES                               ? IN_DEVICE
                         : around == IN_FILE && parser->key == KEY_JOB        ? IN_JOB
                         : around == IN_NOTHING                               ? IN_FILE
                                                                              : IN_OTHER);
}

static int on_list(void *context) {
    struct parser *parser = context;
    enum place around = parser->places[parser->depth];
    if (around == IN_NOTHING || (around == IN_FILE && parser->key == KEY_EVENTS)) {
        parser->has_events = true;
        return enter(parser, IN_EVENTS);
    }
    if (around == IN_FILE && parser->key == KEY_DEVICES)
        return enter(parser, IN_DEVICES);
    on_number(parser, "[", 1);
    return enter(parser, parser->value ? IN_VALUE : IN_OTHER);
}

static int on_end(void *context) {
    struct parser *parser = context;
    enum place place = parser->places[parser->depth--];
    if (place == IN_VALUE)
        on_number(parser, "]", 1);
    if (parser->places[parser->depth] != IN_VALUE)
        parser->value = NULL;
    if (place == IN_EVENT) {
        parser->is_pytorchs |= torch_add_event(parser->recording, &parser->object);
        parser->bytes_without_end = 0;
    } else if (place == IN_DEVICE) {
        torch_add_device(parser->recording, &parser->object);
    }
    return !parser->recording->problem;
}

static void start(struct parser *parser) {
    static const yajl_callbacks callbacks = {.yajl_number = on_number,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_object,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_end,
                                             .yajl_start_array = on_list,
                                             .yajl_end_array = on_end};
    if (parser->yajl)
        yajl_free(parser->yajl);
    parser->yajl = yajl_alloc(&callbacks, NULL, parser);
    yajl_config(parser->yajl, yajl_dont_validate_strings, 1);
    yajl_config(parser->yajl, yajl_allow_trailing_garbage, 1);
    parser->depth = 0;
    parser->value = NULL;
}

/* The offset of the first `{"ph"`, with any space in it, or else the length. */
static size_t find_event(struct span text) {
    for (const char *at = text.text, *end = at + text.length; (at = memmem(at, (size_t)(end - at), "\"ph\"", 4));
         at++) {
        const char *before = at;
        while (before > text.text && at - before < EVENT_OPENING && isspace((uint8_t)before[-1]))
            before--;
        if (before > text.text && before[-1] == '{')
            return (size_t)(before - 1 - text.text);
    }
    return text.length;
}

/*
 * The profiler prints its JSON by hand, and some releases write a bare `inf`, or a name with a quote in it. Such an
 * event keeps the fields before the fault, and a new parser starts at the next event.
 */
static void lose_track(struct parser *parser) {
    bool is_in_arguments = memchr(parser->places + 1, IN_ARGUMENTS, parser->depth);
    if (!parser->has_events) {
        unsigned char *error = yajl_get_error(parser->yajl, 0, NULL, 0);
        recording_refuse(parser->recording, "is not valid JSON: %.*s", (int)strcspn((char *)error, "\n"), error);
        yajl_free_error(parser->yajl, error);
    } else if (is_in_arguments) {
        parser->is_pytorchs |= torch_add_event(parser->recording, &parser->object);
    } else if (++parser->recording->skipped > LIMIT_RECORDS / 64) {
        recording_refuse(parser->recording, "is not valid JSON: too many of its events are malformed");
    }
    parser->is_lost = true;
}

static void parse(struct parser *parser, struct span text) {
    static const char opening[] = "{\"traceEvents\":[";
    while (text.length && !parser->recording->problem) {
        size_t passed = parser->is_lost ? find_event(text) : 0;
        if (passed == text.length)
            return;
        if (parser->is_lost) {
            start(parser);
            yajl_parse(parser->yajl, (const unsigned char *)opening, strlen(opening));
            parser->is_lost = false;
        }
        if (yajl_parse(parser->yajl, (const unsigned char *)text.text + passed, text.length - passed) !=
            yajl_status_error)
            return;
        lose_track(parser);
        size_t consumed = yajl_get_bytes_consumed(parser->yajl);
        passed += consumed ? consumed : 1;
        passed = passed < text.length ? passed : text.length;
        text = (struct span){text.text + passed, text.length - passed};
    }
}

void torch_json_read(struct recording *recording, gzFile file) {
    struct parser parser = {.recording = recording};
    char *chunk = allocate(CHUNK);
    uint64_t total = 0, reported = 0;
    recording->recorder = "torch.profiler";
    recording->is_of_pytorch = true;
    recording_process(recording, 0);
    start(&parser);
    for (int size; !recording->problem && (size = gzread(file, chunk, CHUNK)) > 0;) {
        parse(&parser, (struct span){chunk, (size_t)size});
        if ((parser.bytes_without_end += (size_t)size) > LIMIT_RECORDED_EVENT)
            recording_refuse(recording, "has more than %d MiB without an event, which no profiler's file has",
                             LIMIT_RECORDED_EVENT >> 20);
        if ((total += (uint64_t)size) >> 30 >= LIMIT_RECORDING_GIB)
            recording_refuse(recording, "holds more than %d GiB: record fewer steps", LIMIT_RECORDING_GIB);
        progress_add((uint64_t)gzoffset(file) - reported);
        reported = (uint64_t)gzoffset(file);
    }
    recording->is_cut_short = parser.depth && !parser.is_lost;
    torch_add_facts(recording, &parser.file);
    if (!parser.is_pytorchs)
        recording_refuse(recording, recording->is_cut_short ? "is cut short before its first event"
                                    : parser.has_events
                                        ? "is JSON, but has no event of torch.profiler's: no operator, call or kernel"
                                        : "is JSON, but has no traceEvents: torch.profiler's export_chrome_trace() "
                                          "writes a file that has");
    yajl_free(parser.yajl);
    fields_free(&parser.file);
    fields_free(&parser.object);
    free(chunk);
}
