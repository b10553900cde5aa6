#include "tools/state/doubts.h"

#include "tools/state/objects.h"
#include "tools/trace/reader.h"

enum {
    MAX_FATES = 1 << 18
};

/* What the dropped calls may have done to objects of one type. */
enum {
    MAY_CREATE = 1,
    MAY_SET = 2,
    IS_WORKED_OUT = 4,
};

/* What happens to one handle until the end of the period. */
struct fate {
    int64_t undone_until_ns;      /* the last call that can have pushed an earlier setter out of the carry */
    int64_t shared_until_ns;      /* the last carried setter of a thread other than the creator */
    int64_t undone_by_another_ns; /* as `undone_until_ns`, without the calls of `undoer`, who made that one */
    int64_t destroyed_ns;         /* last. That ends every thread's setters */
    uint32_t creator, undoer;
};

struct doubts {
    struct process *process;
    const struct dropped *dropped;
    uint8_t *risks; /* for the type of a function's subject, by function->index */
    bool dropped_allocations, has_read_ahead;
    uint64_t misses;
    struct map fates; /* by handle */
};

struct doubts *doubts_new(struct process *process, const struct dropped *dropped) {
    if (!dropped->gaps.count)
        return NULL;
    struct doubts *doubts = allocate(sizeof *doubts);
    *doubts =
        (struct doubts){.process = process, .dropped = dropped, .risks = allocate(process->catalog.functions.count)};
    for (size_t i = 0; i < process->lanes.dropped.count; i++) {
        const struct function *function = catalog_function(&process->catalog, process->lanes.dropped.items[i].function);
        doubts->dropped_allocations |= function->traits & TRAIT_MEMORY && function->signature->role == ROLE_CREATE;
    }
    return doubts;
}

void doubts_free(struct doubts *doubts) {
    if (!doubts)
        return;
    map_free(&doubts->fates, free);
    free(doubts->risks);
    free(doubts);
}

static struct span subject_type(const struct signature *signature) {
    return parameter_base_type(&signature->parameters[signature->subject]);
}

/* A getter writes to the objects that it is given besides its subject. */
static bool takes_besides_subject(const struct signature *signature, struct span type) {
    for (int p = 0; p < signature->parameter_count; p++)
        if (p != signature->subject && span_equals(parameter_base_type(&signature->parameters[p]), type))
            return true;
    return false;
}

static unsigned risk_from(const struct signature *signature, struct span type) {
    if (signature->role == ROLE_GET)
        return takes_besides_subject(signature, type) ? MAY_SET : 0;
    unsigned risk = signature->role == ROLE_CREATE ? MAY_CREATE : signature->role == ROLE_SET ? MAY_SET : 0;
    return risk && span_equals(subject_type(signature), type) ? risk : 0;
}

/* `record` is any call with the object as its subject. */
static unsigned risks_of(struct doubts *doubts, const struct record *record) {
    const struct process *process = doubts->process;
    uint8_t *risks = &doubts->risks[record->call.function->index];
    if (*risks)
        return *risks;
    struct span type = subject_type(record->call.function->signature);
    for (size_t i = 0; i < process->lanes.dropped.count; i++)
        *risks |=
            risk_from(catalog_function(&process->catalog, process->lanes.dropped.items[i].function)->signature, type);
    return *risks |= IS_WORKED_OUT;
}

static void add_to_fate(struct doubts *doubts, uint64_t handle, const struct call *call) {
    struct fate *fate = map_get(&doubts->fates, handle);
    if (!fate && doubts->fates.count == MAX_FATES)
        return;
    if (!fate)
        map_put(&doubts->fates, handle, fate = allocate(sizeof *fate));
    enum role role = call->function->signature->role;
    if (role != ROLE_CREATE && call->tid != fate->undoer) {
        fate->undone_by_another_ns = fate->undone_until_ns;
        fate->undoer = call->tid;
    }
    if (role == ROLE_CREATE)
        fate->creator = call->tid;
    else
        fate->undone_until_ns = call->start_ns;
    if (role == ROLE_DESTROY)
        fate->destroyed_ns = call->start_ns;
    if (role == ROLE_SET && call->tid != fate->creator)
        fate->shared_until_ns = call->start_ns;
}

/* A destruction that was kept counts too, since a dropped creation at its address ends what was carried before. */
static void take_call(struct doubts *doubts, const struct call *call) {
    enum role role = call->function->role;
    bool matters = role == ROLE_CREATE || role == ROLE_DESTROY || (role == ROLE_SET && call->carried);
    if (!matters || call->failed || call_traits(call) & TRAIT_MEMORY)
        return;
    struct arguments arguments;
    arguments_decode(&arguments, call);
    struct value handles = argument_value(&arguments, arguments.signature->subject);
    for (size_t i = 0; i < handles.count; i++)
        add_to_fate(doubts, value_handle(value_element(handles, i)), call);
}

static void read_ahead(struct doubts *doubts) {
    struct reader *reader = reader_open_tail(doubts->process, SIZE_MAX);
    for (const struct trace_event *event;
         (event = reader_next(reader)) && event->time_ns <= doubts->dropped->period.end_ns;)
        if (event->kind == TRACE_BEGIN)
            take_call(doubts, event->call);
    reader_close(reader);
    doubts->has_read_ahead = true;
}

static bool is_all_by(const struct object *object, uint32_t tid) {
    for (size_t i = 0; i < object->settings.count; i++)
        if (object->settings.items[i]->call.tid != tid)
            return false;
    return object->creation->call.tid == tid && (!object->filling || object->filling->call.tid == tid);
}

static bool is_final(const struct object *object) {
    return object->settings.count &&
           call_traits(&object->settings.items[object->settings.count - 1]->call) & TRAIT_FINALISES;
}

static bool may_change(struct doubts *doubts, const struct object *object) {
    return risks_of(doubts, object->creation) & MAY_SET && !is_final(object);
}

static const struct fate *fate_of(struct doubts *doubts, const struct object *object) {
    if (!doubts->has_read_ahead)
        read_ahead(doubts);
    return map_get(&doubts->fates, object->handle);
}

static bool is_shared_by(const struct call *call, const struct object *object) {
    struct arguments arguments;
    if (call->shape == shape_hash(call->shape))
        return false;
    arguments_decode(&arguments, call);
    for (int i = 0; i < arguments.signature->parameter_count; i++)
        if (call->shape & shape_shared_bit(i) && value_handle(argument_value(&arguments, i)) == object->handle)
            return true;
    return false;
}

static bool may_lose_anothers_setter(struct doubts *doubts, const struct object *object,
                                     const struct trace_event *event) {
    const struct fate *fate = fate_of(doubts, object);
    if (!fate)
        return doubts->fates.count == MAX_FATES;
    return fate->destroyed_ns >= event->time_ns ||
           (fate->undoer == event->tid ? fate->undone_by_another_ns : fate->undone_until_ns) >= event->time_ns;
}

/* A thread's own object counts as private unless the carry shows another thread setting it. */
static bool may_lack_a_setter(struct doubts *doubts, const struct object *object, const struct trace_event *event) {
    if (!may_change(doubts, object))
        return false;
    const struct fate *fate = fate_of(doubts, object);
    return !fate || (is_all_by(object, event->tid) ? fate->shared_until_ns : fate->undone_until_ns) >= event->time_ns;
}

/* Whether a setter that the carry had to forget can have come after the last known one, or made another object there.
 */
static bool may_be_outdated(struct doubts *doubts, const struct object *object, const struct trace_event *event) {
    const struct record *setter = object->settings.count ? object->settings.items[object->settings.count - 1] : NULL;
    struct interval period = doubts->dropped->period;
    return setter && !setter->call.carried && setter->call.start_ns < period.end_ns &&
           event->time_ns > period.start_ns && (risks_of(doubts, setter) & MAY_SET);
}

bool doubts_cover(struct doubts *doubts, const struct object *object, const struct trace_event *event) {
    if (trace_file_retention(&doubts->process->file)->forgotten_records && may_be_outdated(doubts, object, event))
        return true;
    if (!dropped_surrounds(doubts->dropped, event->time_ns))
        return false;
    if (event->call && object->creation && is_shared_by(event->call, object) && may_change(doubts, object) &&
        may_lose_anothers_setter(doubts, object, event))
        return true;
    /* What else a carried call names was carried with it. */
    if (event->call && (event->call->lane >= MAX_LANES || event->call->is_remnant))
        return false;
    /* An object that was both made and destroyed in the dropped part leaves nothing in the carry. */
    if (object->destruction)
        return risks_of(doubts, object->destruction) & MAY_CREATE;
    if (!object->creation)
        return !object->settings.count || risks_of(doubts, object->settings.items[0]) & (MAY_CREATE | MAY_SET);
    return may_lack_a_setter(doubts, object, event);
}

bool doubts_surround(const struct doubts *doubts, int64_t time_ns) {
    return doubts && dropped_surrounds(doubts->dropped, time_ns);
}

void doubts_note_miss(struct doubts *doubts) {
    doubts->misses++;
}

uint64_t doubts_misses(const struct doubts *doubts) {
    return doubts ? doubts->misses : 0;
}

bool doubts_cover_allocations(const struct doubts *doubts, const struct trace_event *event) {
    return doubts->dropped_allocations && event && dropped_surrounds(doubts->dropped, event->time_ns);
}
