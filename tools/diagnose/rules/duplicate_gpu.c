/* duplicate-gpu: NCCL refused a communicator, and two of its ranks share a device. */
#include "tools/diagnose/rule.h"

enum {
    MOST_MEMBERS = 1 << 14,
    MOST_LOCAL_RANKS = 64,
};

/* One process's part in its last communicator, or only the device that it used. */
struct joiner {
    const struct process *process;
    int64_t rank, size; /* -1 if it joined none */
    uint64_t card;      /* the same for one device of one machine */
    int device;
    size_t visible;
    bool lacks_devices; /* a launcher started it as one of more ranks than there are devices, and NCCL gave no reason */
    struct finding *finding; /* withdrawn until a twin is found */
};

struct state {
    int64_t rank, size;
    int device;
    bool has_joined, repeats_device;
};

struct run_state {
    VECTOR(struct joiner) members;
};

static void take_device_list(struct state *state, struct value list) {
    int64_t devices[MOST_LOCAL_RANKS];
    size_t count = value_integers(list, devices, COUNT_OF(devices));
    for (size_t i = 0; i < count && i < COUNT_OF(devices); i++)
        for (size_t j = 0; j < i; j++)
            if (devices[i] == devices[j])
                *state = (struct state){.device = (int)devices[i], .repeats_device = true};
}

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    struct arguments arguments;
    (void)inquiry;
    if (call->function->signature->family != FAMILY_NCCL || !(call_traits(call) & TRAIT_STARTS_LIBRARY) || call->depth)
        return;
    arguments_decode(&arguments, call);
    struct state joined = {argument_integer(&arguments, "rank|myrank", -1), argument_integer(&arguments, "nranks", -1),
                           call->device, true, false};
    /* One process may hold several ranks. */
    joined.repeats_device = state->has_joined && joined.size == state->size && joined.rank != state->rank &&
                            joined.device == state->device && joined.device >= 0;
    *state = joined;
    if (call->failed)
        take_device_list(state, argument_named(&arguments, "devlist"));
}

static const struct device *device_of(const struct state *state, const struct inquiry *inquiry) {
    const struct devices *devices = &inquiry->pass->result->devices;
    const struct device *device = inquiry_device(inquiry, state->has_joined ? state->device : -1);
    for (size_t i = 0; !device && i < devices->all.count; i++)
        if (devices->all.items[i]->is_used && devices->all.items[i]->index >= 0)
            device = devices->all.items[i];
    return device;
}

static void advise(const struct inquiry *inquiry, struct finding *finding, size_t visible) {
    finding_advice(finding,
                   "NCCL needs a GPU for each rank, and this process sees %zu. Start no more ranks on the "
                   "machine than it has GPUs, or use the gloo backend.",
                   visible);
    if (visible > 1)
        finding_advice(finding, "Choose each rank's device before its first collective, %s.",
                       inquiry_advice(inquiry, NULL, ADVICE_RANKS_DEVICE_PHRASE));
}

static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    const struct state *state = context;
    struct run_state *run = run_state;
    const struct device *device = device_of(state, inquiry);
    struct failure *refusal = failures_find(&inquiry->failures, SYMPTOM_MISUSE_OF_RANKS);
    struct joiner member = {.process = inquiry->process,
                            .rank = state->has_joined ? state->rank : -1,
                            .size = state->has_joined ? state->size : -1,
                            .device = device ? device->index : state->device};
    for (size_t i = 0; i < inquiry->pass->result->devices.all.count; i++)
        member.visible += inquiry->pass->result->devices.all.items[i]->index >= 0;
    if (device && (device->uuid || device->pci) && (state->has_joined || device->is_used))
        member.card =
            map_key(span_of(device->uuid ? device->uuid : device->pci)) ^ map_key(span_of(member.process->host));
    if (refusal && (state->has_joined || state->repeats_device)) {
        member.finding =
            inquiry_report(inquiry, FINDING_DUPLICATE_GPU, inquiry_severity_of_trouble(inquiry, refusal->last_ns));
        member.finding->is_withdrawn =
            !state->repeats_device && !(refusal->call.reason && strcasestr(refusal->call.reason, "Duplicate GPU"));
        member.lacks_devices = member.visible && member.size > (int64_t)member.visible && member.process->parent &&
                               !refusal->call.reason && !inquiry_variable(inquiry, "CUDA_VISIBLE_DEVICES");
        finding_title(member.finding, "Two ranks of one communicator share a GPU, which NCCL refuses.");
        finding_quote(member.finding, &refusal->call);
        advise(inquiry, member.finding, member.visible);
    }
    if ((member.card || member.finding) && run->members.count < MOST_MEMBERS)
        *VECTOR_PUSH(run->members) = member;
}

/* A launcher may end the other rank before it joins. */
static const struct joiner *find_twin(const struct run_state *run, const struct joiner *member) {
    const struct joiner *twin = NULL;
    for (const struct joiner *other = run->members.items; other && other < run->members.items + run->members.count;
         other++) {
        if (other == member || !member->card || other->card != member->card)
            continue;
        if (other->size == member->size && other->rank != member->rank)
            return other;
        if (other->size < 0 && other->process->parent == member->process->parent &&
            other->process->end_ns >= member->finding->time_ns && member->size > 1)
            twin = other;
    }
    return twin;
}

static void call_it_likely(const struct joiner *member) {
    finding_title(member->finding, "Rank %lld likely shares its GPU with another, which NCCL refuses.",
                  (long long)member->rank);
}

static void name_twin(const struct joiner *member, const struct joiner *twin) {
    struct finding *finding = member->finding;
    finding->is_withdrawn = false;
    if (twin->rank >= 0)
        finding_title(finding, "Ranks %lld and %lld share one GPU, which NCCL refuses.",
                      (long long)(member->rank < twin->rank ? member->rank : twin->rank),
                      (long long)(member->rank < twin->rank ? twin->rank : member->rank));
    else
        call_it_likely(member);
    finding_evidence(finding, "Device %d of process %u is device %d of process %u.", member->device,
                     member->process->pid, twin->device, twin->process->pid);
}

/* The launcher may end the other ranks before they have touched a device. */
static void blame_the_count(const struct joiner *member) {
    member->finding->is_withdrawn = false;
    call_it_likely(member);
    finding_evidence(member->finding, "The communicator has %lld ranks, and no other got as far as using a device.",
                     (long long)member->size);
}

static void conclude_run(void *run_state, const struct analysis *analysis, struct findings *findings) {
    struct run_state *run = run_state;
    (void)analysis;
    for (const struct joiner *member = run->members.items; member && member < run->members.items + run->members.count;
         member++) {
        const struct joiner *twin = member->finding ? find_twin(run, member) : NULL;
        if (twin)
            name_twin(member, twin);
        else if (member->finding && member->lacks_devices && member->finding->is_withdrawn && run->members.count == 1)
            blame_the_count(member);
        for (size_t i = 0; member->finding && !member->finding->is_withdrawn && i < findings->all.count; i++)
            findings->all.items[i]->is_withdrawn |= findings->all.items[i]->kind == FINDING_CALL_FAILED &&
                                                    findings->all.items[i]->call.id == member->finding->call.id;
    }
    free(run->members.items);
}

const struct rule duplicate_gpu_rule = {.state_size = sizeof(struct state),
                                        .run_state_size = sizeof(struct run_state),
                                        .repeats = NO_REPEATS,
                                        .call = take_call,
                                        .conclude = conclude,
                                        .conclude_run = conclude_run};
