#include "tools/convert/old/doubts.h"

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
    const struct snapshot *snapshot;
    uint8_t *risks;   /* for the type of a function's subject, by function->index */
    struct map fates; /* by handle */
};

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
    const struct snapshot *snapshot = doubts->snapshot;
    uint8_t *risks = &doubts->risks[record->call.function->index];
    if (*risks)
        return *risks;
    struct span type = subject_type(record->call.function->signature);
    for (size_t i = 0; i < snapshot->totals.count; i++)
        *risks |= risk_from(snapshot_function(snapshot, snapshot->totals.items[i].function)->signature, type);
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
    bool matters = role == ROLE_CREATE || role == ROLE_DESTROY || (role == ROLE_SET && call->is_uncounted);
    if (!matters || call->failed || call_traits(call) & TRAIT_MEMORY)
        return;
    struct arguments arguments;
    arguments_decode(&arguments, call);
    struct value handles = argument_value(&arguments, arguments.signature->subject);
    for (size_t i = 0; i < handles.count; i++)
        add_to_fate(doubts, value_handle(value_element(handles, i)), call);
}

struct doubts *doubts_open(struct snapshot *snapshot) {
    struct doubts *doubts = allocate(sizeof *doubts);
    *doubts = (struct doubts){.snapshot = snapshot, .risks = allocate(snapshot->process.catalog.functions.count)};
    int64_t end_ns = snapshot_dropped_period(snapshot).end_ns;
    struct walk *walk = walk_open(snapshot);
    for (const struct walk_step *step; (step = walk_next(walk)) && step->time_ns <= end_ns;)
        if (step->sort == STEP_CALL_BEGINS && step->call->call.function->role != ROLE_NONE) {
            walk_look_ahead(walk);
            take_call(doubts, &step->call->call);
        }
    walk_close(walk);
    return doubts;
}

void doubts_close(struct doubts *doubts) {
    map_free(&doubts->fates, free);
    free(doubts->risks);
    free(doubts);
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

static bool is_shared_by(const struct old_call *call, const struct object *object) {
    struct arguments arguments;
    if (call->shape == shape_hash(call->shape))
        return false;
    arguments_decode(&arguments, &call->call);
    for (int i = 0; i < arguments.signature->parameter_count; i++)
        if (call->shape & shape_shared_bit(i) && value_handle(argument_value(&arguments, i)) == object->handle)
            return true;
    return false;
}

static bool may_lose_anothers_setter(struct doubts *doubts, const struct object *object, uint32_t tid,
                                     int64_t time_ns) {
    const struct fate *fate = map_get(&doubts->fates, object->handle);
    if (!fate)
        return doubts->fates.count == MAX_FATES;
    return fate->destroyed_ns >= time_ns ||
           (fate->undoer == tid ? fate->undone_by_another_ns : fate->undone_until_ns) >= time_ns;
}

/* A thread's own object counts as private unless the carry shows another thread setting it. */
static bool may_lack_a_setter(struct doubts *doubts, const struct object *object, uint32_t tid, int64_t time_ns) {
    if (!may_change(doubts, object))
        return false;
    const struct fate *fate = map_get(&doubts->fates, object->handle);
    return !fate || (is_all_by(object, tid) ? fate->shared_until_ns : fate->undone_until_ns) >= time_ns;
}

/* Whether a forgotten call can have come after the last known setter, or made another object there. */
static bool may_be_outdated(struct doubts *doubts, const struct object *object, int64_t time_ns) {
    const struct record *setter = object->settings.count ? object->settings.items[object->settings.count - 1] : NULL;
    struct interval period = snapshot_dropped_period(doubts->snapshot);
    return setter && !setter->call.is_uncounted && setter->call.start_ns < period.end_ns && time_ns > period.start_ns &&
           (risks_of(doubts, setter) & MAY_SET);
}

bool doubts_cover(struct doubts *doubts, const struct object *object, const struct old_call *call, int64_t time_ns) {
    if (doubts->snapshot->retention.forgotten_calls && may_be_outdated(doubts, object, time_ns))
        return true;
    if (!snapshot_was_dropping(doubts->snapshot, time_ns))
        return false;
    if (object->creation && is_shared_by(call, object) && may_change(doubts, object) &&
        may_lose_anothers_setter(doubts, object, call->call.tid, time_ns))
        return true;
    /* What else a carried call names was carried with it. */
    if (call->is_carried)
        return false;
    /* An object that was both made and destroyed in the dropped part leaves nothing in the carry. */
    if (object->destruction)
        return risks_of(doubts, object->destruction) & MAY_CREATE;
    if (!object->creation)
        return !object->settings.count || risks_of(doubts, object->settings.items[0]) & (MAY_CREATE | MAY_SET);
    return may_lack_a_setter(doubts, object, call->call.tid, time_ns);
}
