#include "tools/diagnose/bad_pointers.h"

#include "tools/diagnose/fault_meanings.h"
#include "tools/diagnose/speed.h"

enum {
    MOST_LISTED = 4,
    WIDEST_ACCESS = 16
};

static int64_t time_of(const struct inquiry *inquiry, const struct note *note, const struct number_field *field) {
    return process_time(inquiry->process, (uint64_t)note_number(note, field, 0));
}

/* A graph's pointers were given at its capture, and must have lasted until its launch. */
static bool is_about(const struct inquiry *inquiry, const struct note *note, const struct launches *launches) {
    if (note_number(note, FIELD(pointer, site), -1) != launches->site ||
        note_number(note, FIELD(pointer, kernel), -1) != launches->kernel ||
        note_number(note, FIELD(pointer, captured), 0) != launches->is_captured || !launches->function)
        return false;
    int64_t launch_ns = time_of(inquiry, note, FIELD(pointer, launch_ticks));
    if (!launches->is_captured)
        return launch_ns >= launches->first_ns;
    return launch_ns >= launches->capture.start_ns && launch_ns <= launches->capture.end_ns &&
           (!note_digits(note, FIELD(pointer, freed_ticks)) ||
            time_of(inquiry, note, FIELD(pointer, freed_ticks)) < launches->last_ns);
}

/* A framework enables peer access by itself, at the first copy. A program that asks for it means to use it. */
static enum doubt doubt_of(const struct inquiry *inquiry, const struct note *note, int status) {
    static const char *const words[] = {"", "cached", "peer", "misaligned", "host", "freed", "foreign"};
    const char *word = note_text(note, FIELD(pointer, doubt));
    enum doubt doubt = DOUBT_FOREIGN;
    while (doubt && !(word && strcmp(word, words[doubt]) == 0))
        doubt--;
    if (doubt == DOUBT_PEER && !framework_of_process(inquiry->process))
        return DOUBT_NONE;
    bool fits = doubt == DOUBT_MISALIGNED ? status == STATUS_MISALIGNED
                                          : status == STATUS_ILLEGAL_ADDRESS || status == STATUS_LAUNCH_FAILED;
    return fits ? doubt : DOUBT_NONE;
}

void pointer_notes_find(struct pointer_notes *notes, const struct catalog *catalog) {
    const struct note *note;
    notes->count = 0;
    for (size_t at = 0; notes->count < COUNT_OF(notes->items) && (note = catalog_next(catalog, NOTE(pointer), &at));)
        notes->items[notes->count++] = note;
}

static struct bad_pointer next_of(const struct inquiry *inquiry, const struct pointer_notes *notes,
                                  const struct launches *launches, int status, size_t *at) {
    while (*at < notes->count) {
        const struct note *note = notes->items[(*at)++];
        if (is_about(inquiry, note, launches) && doubt_of(inquiry, note, status))
            return (struct bad_pointer){doubt_of(inquiry, note, status), note};
    }
    return (struct bad_pointer){0};
}

static uint64_t address_of(struct bad_pointer pointer) {
    return (uint64_t)note_number(pointer.note, FIELD(pointer, address), 0);
}

bool bad_pointer_is_telling(struct bad_pointer pointer) {
    return pointer.doubt >= DOUBT_MISALIGNED && !note_digits(pointer.note, FIELD(pointer, offset));
}

/* Among misaligned ones, that which fits the fewest types. */
static int weight_of(struct bad_pointer pointer) {
    int fitness = pointer.doubt == DOUBT_MISALIGNED ? __builtin_ctzll(address_of(pointer) | WIDEST_ACCESS) : 0;
    return 100 * bad_pointer_is_telling(pointer) + 10 * (int)pointer.doubt - fitness;
}

struct bad_pointer bad_pointer_of(const struct inquiry *inquiry, const struct pointer_notes *notes,
                                  const struct launches *launches, int status) {
    struct bad_pointer worst = {0}, each;
    for (size_t at = 0; (each = next_of(inquiry, notes, launches, status, &at)).doubt;)
        worst = weight_of(each) > weight_of(worst) ? each : worst;
    return worst;
}

static const char *name_of(struct inquiry *inquiry, const struct note *note) {
    long long offset = note_number(note, FIELD(pointer, offset), -1);
    unsigned number = (unsigned)note_number(note, FIELD(pointer, parameter), -1) + 1;
    return inquiry_hold(inquiry, !number ? string_format("the pointer at byte %lld of its arguments", offset)
                                 : offset < 0
                                     ? string_format("its argument %u", number)
                                     : string_format("the pointer at byte %lld of its argument %u", offset, number));
}

static const char *owner_of(struct inquiry *inquiry, const struct note *note) {
    return inquiry_device_name(inquiry, (int)note_number(note, FIELD(pointer, owner), -1));
}

static const struct site *site_in(const struct inquiry *inquiry, const struct note *note,
                                  const struct number_field *field) {
    return stack_site(sites_stack(&inquiry->process->catalog, (uint32_t)note_number(note, field, 0)));
}

const char *bad_pointer_gist(struct inquiry *inquiry, struct bad_pointer pointer) {
    const char *name = name_of(inquiry, pointer.note);
    unsigned excess = address_of(pointer) % WIDEST_ACCESS;
    switch (pointer.doubt) {
    case DOUBT_CACHED:
        return inquiry_hold(inquiry, string_format("%s is a tensor that had been freed", name));
    case DOUBT_PEER:
        return inquiry_hold(inquiry, string_format("its buffers are all on %s", owner_of(inquiry, pointer.note)));
    case DOUBT_MISALIGNED:
        return inquiry_hold(inquiry, string_format("%s is %u byte%s past a multiple of %d", name, excess,
                                                   plural(excess), WIDEST_ACCESS));
    case DOUBT_HOST:
        return inquiry_hold(inquiry, string_format("%s is host memory", name));
    case DOUBT_FREED:
        return inquiry_hold(inquiry, string_format("%s had been freed", name));
    default:
        return inquiry_hold(inquiry, string_format("%s is memory of %s", name, owner_of(inquiry, pointer.note)));
    }
}

static void add_allocation(struct text *line, const struct inquiry *inquiry, struct bad_pointer pointer) {
    uint64_t into = address_of(pointer) - (uint64_t)note_number(pointer.note, FIELD(pointer, start), 0);
    text_format(line, ": 0x%llx is ", (unsigned long long)address_of(pointer));
    if (into)
        text_format(line, "%s byte%s into", unit_count((int64_t)into).text, plural(into));
    else
        text_add(line, "the start of");
    text_format(line, " %s allocated%s", unit_bytes(note_number(pointer.note, FIELD(pointer, bytes), 0)).text,
                at_site(site_in(inquiry, pointer.note, FIELD(pointer, made_site))).text);
}

static void list_one(struct inquiry *inquiry, struct finding *finding, struct bad_pointer pointer) {
    const struct note *note = pointer.note;
    int64_t freer = note_number(note, FIELD(pointer, freed_by), -1);
    struct text line = {0};
    text_add(&line, bad_pointer_gist(inquiry, pointer));
    if (pointer.doubt == DOUBT_HOST)
        text_add(&line, ", which is neither pinned nor managed");
    else if (pointer.doubt == DOUBT_CACHED)
        text_add(&line,
                 ". The pool still had that memory, but may have given it to another tensor before the kernel ran");
    else if (pointer.doubt == DOUBT_PEER)
        text_add(&line, ". Peer access is on, but the kernel does not wait for that device's work");
    else
        add_allocation(&line, inquiry, pointer);
    if (pointer.doubt == DOUBT_FREED)
        text_format(&line, ", and freed%s%s%s, at %s s%s", freer < 0 ? "" : " by ",
                    freer < 0 ? "" : catalog_function(&inquiry->process->catalog, (uint64_t)freer)->name,
                    at_site(site_in(inquiry, note, FIELD(pointer, freed_site))).text,
                    unit_time(time_of(inquiry, note, FIELD(pointer, freed_ticks))).text,
                    note_number(note, FIELD(pointer, captured), 0) ? ", before the graph's launch" : "");
    if (pointer.doubt == DOUBT_FOREIGN)
        text_add(&line, ", and the kernel's device has no peer access to it");
    finding_evidence(finding, "    %s", text_string(&line));
    text_free(&line);
}

void bad_pointers_list(struct inquiry *inquiry, struct finding *finding, const struct launches *launches, int status) {
    struct pointer_notes notes;
    struct bad_pointer each;
    pointer_notes_find(&notes, &inquiry->process->catalog);
    for (size_t at = 0, count = 0;
         count < MOST_LISTED && (each = next_of(inquiry, &notes, launches, status, &at)).doubt; count++)
        list_one(inquiry, finding, each);
}

void bad_pointer_advise(struct inquiry *inquiry, struct finding *finding, struct bad_pointer pointer) {
    if (pointer.doubt == DOUBT_FOREIGN || pointer.doubt == DOUBT_PEER)
        inquiry_advise(inquiry, finding, ADVICE_LAUNCH_ON_OWNER);
    else if (pointer.doubt == DOUBT_HOST)
        inquiry_advise(inquiry, finding, ADVICE_PASS_DEVICE_MEMORY);
    else if (pointer.doubt == DOUBT_FREED || pointer.doubt == DOUBT_CACHED)
        inquiry_advise(inquiry, finding, ADVICE_KEEP_BUFFER);
    if (pointer.doubt == DOUBT_FREED && note_number(pointer.note, FIELD(pointer, captured), 0))
        finding_advice(finding, "A graph keeps the addresses that it was captured with. Copy new data into the same "
                                "buffers, or capture it again.");
}
