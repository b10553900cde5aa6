/* out-of-memory and idle-larger-device. */
#include "tools/analysis/request.h"
#include "tools/diagnose/full_card.h"
#include "tools/diagnose/rule.h"
#include "tools/diagnose/shell.h"
#include "tools/diagnose/speed.h"
#include "tools/frameworks/activity.h"

enum {
    WORK_THAT_SHOWS_RECOVERY = 20,
    MUCH_LARGER = 2,
};

static const int64_t almost_nothing = 256 * MIB;

/* The application's latest call that may have lacked memory. */
struct shortage {
    struct failure *failure;
    struct allocation request; /* `bytes` is -1 if the call is no allocation */
    int64_t held_bytes;
    uint64_t held_allocations, work_before;
    bool got_as_much, got_less; /* later, in the same memory */
};

struct state {
    struct shortage allocation, library_call;
    uint64_t library_call_id;
};

/* A larger card is idle only if no other process of the run has it. */
struct hint {
    struct finding *finding;
    uint64_t card;
};

struct run_state {
    VECTOR(struct hint) hints;
    struct map used_cards;
    VECTOR(struct full_card) full_cards;
};

static struct allocation request_of(const struct inquiry *inquiry, const struct call *call) {
    struct arguments arguments;
    arguments_decode(&arguments, call);
    return request_decode(&inquiry->pass->model->objects, &arguments);
}

static void remember(struct shortage *shortage, const struct inquiry *inquiry, struct failure *failure,
                     struct allocation request) {
    const struct device *device = inquiry_device(inquiry, request.device);
    const struct usage *usage = request.kind == ALLOCATION_PINNED ? &inquiry->pass->result->devices.pinned
                                : device && request.device >= 0
                                    ? &device->usage
                                    : &devices_get(&inquiry->pass->result->devices, -1)->usage;
    *shortage =
        (struct shortage){failure, request, usage->live_bytes, usage->live_allocations, inquiry->work, false, false};
}

static void take_success(struct shortage *shortage, struct allocation got) {
    if (got.device != shortage->request.device ||
        (got.kind == ALLOCATION_PINNED) != (shortage->request.kind == ALLOCATION_PINNED))
        return;
    /* An allocator that rounds up asks for the exact size next. */
    shortage->got_as_much |= got.bytes >= shortage->request.bytes - shortage->request.bytes / 8;
    shortage->got_less = true;
}

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    bool allocates = call_traits(call) & TRAIT_MEMORY && call->function->signature->role == ROLE_CREATE;
    struct failure *failure = failures_of_call(&inquiry->failures, call);
    if (failure && allocates && failure->symptoms & SYMPTOM_NO_MEMORY) {
        remember(&state->allocation, inquiry, failure, request_of(inquiry, call));
    } else if (failure && failure->call.id == call->id &&
               failure->symptoms & (SYMPTOM_NO_MEMORY | SYMPTOM_VAGUE | SYMPTOM_LIBRARY_NO_MEMORY) &&
               (!state->library_call.failure || state->library_call.failure == failure ||
                inquiry->work > state->library_call.work_before)) {
        remember(&state->library_call, inquiry, failure, (struct allocation){.bytes = -1, .device = call->device});
        state->library_call_id = call->id;
        const struct device *device = inquiry_device(inquiry, call->device);
        if (device)
            ledger_mark(&devices_get(&inquiry->pass->result->devices, device->index)->usage.ledger,
                        AT_FAILED_LIBRARY_CALL, call->start_ns);
    } else if (allocates && call->failed && call->parent && call->parent->id == state->library_call_id) {
        state->library_call.request.bytes = request_of(inquiry, call).bytes;
    } else if (allocates && state->allocation.failure && !call->depth && call_succeeded(call)) {
        take_success(&state->allocation, request_of(inquiry, call));
    }
}

/* NULL unless the framework's allocator gave up there. */
static const struct tensors *refused_tensors(const struct device *device) {
    return device && device->tensors && device->tensors->ended_in_refusal ? device->tensors : NULL;
}

/* Frameworks free their caches and try again, or make do with less. */
static bool was_overcome(const struct inquiry *inquiry, const struct shortage *shortage) {
    uint64_t later_work = inquiry->work - shortage->work_before;
    if (shortage->request.bytes >= 0 && inquiry_process_failed(inquiry) &&
        refused_tensors(inquiry_device(inquiry, shortage->request.device)))
        return false;
    if (shortage->got_as_much || (shortage->request.bytes < 0 && shortage->failure->succeeded_later))
        return true;
    if (inquiry_process_failed(inquiry))
        return later_work >= WORK_THAT_SHOWS_RECOVERY;
    return later_work || shortage->got_less;
}

static bool library_lacked_memory(const struct shortage *shortage) {
    const struct failure *failure = shortage->failure;
    int64_t free_bytes = note_number(failure->note, FIELD(failure, free), -1);
    if (failure->symptoms & SYMPTOM_NO_MEMORY)
        return true;
    return free_bytes >= 0 ? free_bytes < almost_nothing : failure->symptoms & SYMPTOM_LIBRARY_NO_MEMORY;
}

/* Some frameworks take most of the device in one piece, which leaves nothing for another. */
static const struct framework *find_reserver(const struct inquiry *inquiry, const struct shortage *shortage,
                                             const struct allocation *largest, int64_t total) {
    if (!largest || total <= 0 || largest->bytes < total / 2)
        return NULL;
    const struct framework *owner = framework_of_stack(largest->stack), *first = framework_of_process(inquiry->process);
    for (size_t i = 0; !owner && framework_at(i); i++)
        owner = framework_at(i) != first && process_uses(inquiry->process, framework_at(i)) ? framework_at(i) : NULL;
    return owner && owner->advice[ADVICE_RESERVE_LESS_COMMAND] && owner != framework_of_stack(shortage->request.stack)
               ? owner
               : NULL;
}

static bool is_in_first_pass(const struct inquiry *inquiry, const struct shortage *shortage) {
    const struct stack *stack = shortage->request.stack;
    return inquiry->pass->result->steps.has_only_layers && (stack_scope(stack).kind || !framework_of_stack(stack));
}

static bool blame_growth(struct inquiry *inquiry, struct finding *finding) {
    struct finding *growth = inquiry_find(inquiry, FINDING_MEMORY_GROWTH);
    if (!growth)
        return false;
    growth->severity = SEVERITY_ERROR;
    finding_advice(finding, "Stop the growth from step to step. A smaller batch would only put this off.");
    return true;
}

static void advise(struct inquiry *inquiry, struct full_card *card, const struct shortage *shortage,
                   const struct allocation *largest) {
    struct finding *finding = card->finding;
    int64_t total = card->holders.total_bytes;
    const struct framework *reserver = find_reserver(inquiry, shortage, largest, total);
    const struct tensors *tensors = refused_tensors(inquiry_device(inquiry, shortage->request.device));
    const char *defragment = inquiry_advice(inquiry, NULL, ADVICE_DEFRAGMENT_COMMAND),
               *reserve_less = inquiry_advice(inquiry, NULL, ADVICE_RESERVE_LESS_COMMAND);
    bool is_huge = shortage->request.bytes > total && total > 0;
    card->is_settled |= is_huge || inquiry_has(inquiry, FINDING_MEMORY_GROWTH);
    if (!is_huge && blame_growth(inquiry, finding))
        return;
    if (is_huge) {
        full_card_advise_on_huge_request(card);
    } else if (reserver) {
        finding_advice(finding,
                       "%s likely reserved %s in this process%s. Have it take only what it needs:", reserver->name,
                       unit_bytes(largest->bytes).text, at_site(stack_site(largest->stack)).text);
        finding_command(finding, "%s", reserver->advice[ADVICE_RESERVE_LESS_COMMAND]);
    } else if (shortage->failure && !(shortage->failure->function->signature->traits & TRAIT_MEMORY)) {
        finding_advice(
            finding,
            "The library needs memory of its own, and the program had taken nearly all of it. Lower the batch size%s",
            reserve_less ? ", or stop the framework from reserving the whole device:" : ", or leave some memory free.");
        if (reserve_less)
            finding_command(finding, "%s", reserve_less);
    } else if (tensors) {
        full_card_advise_on_tensors(card, inquiry);
    } else if (full_card_advise_on_kv_cache(card)) {
        return;
    } else if (is_in_first_pass(inquiry, shortage)) {
        finding_evidence(finding, "It likely ran out among the layers of one model, before any step was done.");
        finding_advice(finding, "%s", inquiry_advice(inquiry, shortage->request.stack, ADVICE_KEEP_FEWER_ACTIVATIONS));
    } else if (largest && largest->bytes >= shortage->request.bytes && largest->kind == ALLOCATION_DEVICE &&
               defragment) {
        finding_advice(finding, "The framework holds a block as large as the request, which is either fragmented or "
                                "still referenced. If it is referenced, free tensors sooner or lower the batch size. "
                                "Against fragments:");
        finding_command(finding, "%s", defragment);
    } else {
        finding_advice(finding, "%s To see what filled the device:", inquiry_advice(inquiry, NULL, ADVICE_USE_LESS));
        finding_command(finding, "gputrace memory %s", trace_operand(inquiry));
    }
}

static struct full_card *add_full_card(struct inquiry *inquiry, struct run_state *run, struct finding *finding,
                                       const struct shortage *shortage) {
    const struct device *device = inquiry_device(inquiry, shortage->request.device);
    device = device ? device : devices_get(&inquiry->pass->result->devices, -1);
    const struct tensors *tensors = refused_tensors(device);
    const struct failure *failure = shortage->failure;
    enum ledger_moment moment = tensors ? AT_REFUSAL
                                : failure && failure->function->signature->traits & TRAIT_MEMORY
                                    ? AT_FAILED_ALLOCATION
                                    : AT_FAILED_LIBRARY_CALL;
    struct full_card *card = VECTOR_PUSH(run->full_cards);
    *card = (struct full_card){finding,
                               inquiry->process,
                               framework_of_process(inquiry->process),
                               device,
                               holders_at(inquiry->process, device, moment, failure ? failure->note : NULL),
                               shortage->request.bytes,
                               tensors ? tensors->refusal.stack : shortage->request.stack,
                               false};
    return card;
}

static const struct allocation *largest_held(const struct device *device, int64_t time_ns) {
    for (size_t i = 0; device && i < device->usage.largest.count; i++) {
        const struct allocation *large = &device->usage.largest.items[i];
        if (large->start_ns <= time_ns && (large->is_live || large->end_ns >= time_ns))
            return large;
    }
    return NULL;
}

static void describe_holders(struct inquiry *inquiry, struct full_card *card, const struct shortage *shortage) {
    struct finding *finding = card->finding;
    int64_t free_bytes = card->holders.free_bytes, total = card->holders.total_bytes;
    if (free_bytes >= 0)
        finding_evidence(finding, "The device had %s free of %s.", unit_bytes(free_bytes).text, unit_bytes(total).text);
    else if (total > 0)
        finding_evidence(finding, "The device has %s.", unit_bytes(total).text);
    finding_evidence(finding, "This process held %s%s in %s allocation%s.",
                     process_may_lack(inquiry->process, CALLS_MEMORY) ? "at least " : "",
                     unit_bytes(shortage->held_bytes).text, unit_count((int64_t)shortage->held_allocations).text,
                     plural(shortage->held_allocations));
    full_card_describe(card);
    advise(inquiry, card, shortage, largest_held(card->device, shortage->failure->last_ns));
}

static void look_for_larger(struct inquiry *inquiry, struct run_state *run, const struct shortage *shortage) {
    const struct devices *devices = &inquiry->pass->result->devices;
    const struct device *full = inquiry_device(inquiry, shortage->request.device), *best = NULL;
    for (size_t i = 0; full && full->memory > 0 && i < devices->all.count; i++) {
        const struct device *device = devices->all.items[i];
        if (!device->is_used && device->memory / MUCH_LARGER >= full->memory &&
            (!best || device->memory > best->memory))
            best = device;
    }
    if (!best || process_may_lack(inquiry->process, CALLS_WORK | CALLS_MEMORY))
        return;
    struct finding *finding = inquiry_report(inquiry, FINDING_IDLE_LARGER_DEVICE, SEVERITY_WARNING);
    finding_title(finding, "The program ran on %s with %s, while %s with %s went unused.",
                  inquiry_device_name(inquiry, full->index), unit_bytes(full->memory).text,
                  inquiry_device_name(inquiry, best->index), unit_bytes(best->memory).text);
    finding_evidence(finding, "The larger device got no work and no allocation.");
    finding_evidence(
        finding, "CUDA numbers the fastest card first, and nvidia-smi by PCI address, so their numbers can differ.");
    finding_advice(finding, "Show the program only the larger card, and have it use device 0:");
    if (best->uuid && strlen(best->uuid) == 32 && strspn(best->uuid, "0123456789abcdef") == 32)
        finding_command(finding, "export CUDA_VISIBLE_DEVICES=GPU-%.8s-%.4s-%.4s-%.4s-%.12s", best->uuid,
                        best->uuid + 8, best->uuid + 12, best->uuid + 16, best->uuid + 20);
    else
        finding_command(finding, "export CUDA_VISIBLE_DEVICES=%d", best->index);
    *VECTOR_PUSH(run->hints) = (struct hint){finding, card_key(inquiry->process, best)};
}

static void report(struct inquiry *inquiry, struct run_state *run, struct shortage *shortage) {
    struct failure *failure = shortage->failure;
    if (shortage->request.device < 0)
        shortage->request.device = (int)note_number(failure->note, FIELD(failure, device), -1);
    const char *device = inquiry_device_name(inquiry, shortage->request.device);
    struct word request = unit_bytes(shortage->request.bytes);
    struct finding *finding = inquiry_report(inquiry, FINDING_OUT_OF_MEMORY, SEVERITY_ERROR);
    finding_cite(finding, failure);
    failures_explain(&inquiry->failures, SYMPTOM_VAGUE, failure->last_ns);
    if (shortage->request.kind == ALLOCATION_PINNED) {
        finding_title(finding, "The host ran out of pinned memory: %s could not get %s.", failure->function->name,
                      request.text);
        finding_evidence(finding, "This process had pinned %s.", unit_bytes(shortage->held_bytes).text);
        inquiry_advise(inquiry, finding, ADVICE_PIN_LESS);
        return;
    }
    if (shortage->request.bytes >= 0)
        finding_title(finding, "Memory ran out on %s: %s could not get %s.", device, failure->function->name,
                      request.text);
    else
        finding_title(finding, "Memory %sran out on %s, which made %s fail.",
                      failure->symptoms & SYMPTOM_NO_MEMORY ? "" : "likely ", device, failure->function->name);
    describe_holders(inquiry, add_full_card(inquiry, run, finding, shortage), shortage);
    look_for_larger(inquiry, run, shortage);
}

/* No call failed, so the allocator has a limit of its own, or saw that the request could not be met. */
static void report_refusal(struct inquiry *inquiry, struct run_state *run, const struct device *device) {
    const struct tensor_refusal *refusal = &device->tensors->refusal;
    const struct framework *framework = framework_of_process(inquiry->process);
    struct finding *finding = inquiry_report(inquiry, FINDING_OUT_OF_MEMORY, SEVERITY_ERROR);
    finding->time_ns = refusal->time_ns;
    finding_title(finding, "Memory ran out on %s: %s refused a tensor of %s%s.",
                  inquiry_device_name(inquiry, device->index), framework ? framework->name : "the framework",
                  unit_bytes(refusal->bytes).text, in_layer(refusal->variant.layer).text);
    struct shortage shortage = {.request = {.bytes = refusal->bytes, .device = device->index, .stack = refusal->stack}};
    struct full_card *card = add_full_card(inquiry, run, finding, &shortage);
    full_card_describe(card);
    bool reserves = framework && framework->advice[ADVICE_RESERVE_LESS_COMMAND];
    /* One that takes the device at its start leaves some of it to the libraries. */
    int64_t left_bytes = reserves ? GIB + device->memory / 10 : 0;
    if (reserves && device->memory > 0)
        finding_evidence(finding, "Its pool had %s of the device's %s.", unit_bytes(refusal->pool_bytes).text,
                         unit_bytes(device->memory).text);
    if (!device->failed && device->memory > 0 && refusal->bytes < device->memory - refusal->pool_bytes - left_bytes) {
        finding_evidence(finding, "CUDA was not asked, though the device has %s.", unit_bytes(device->memory).text);
        inquiry_advise(inquiry, finding, ADVICE_RAISE_LIMIT);
        /* A pool that is taken at the start is also small if others were there first. */
        card->is_settled = !reserves;
    }
    advise(inquiry, card, &shortage, NULL);
}

/* That of a pool which has refused something, or else whose tensors, or else whose allocations, are the most. */
static const struct device *find_fullest(const struct devices *devices) {
    const struct device *fullest = NULL;
    __int128 most = 0;
    for (size_t i = 0; i < devices->all.count; i++) {
        const struct tensors *tensors = devices->all.items[i]->tensors;
        __int128 fullness = !tensors ? devices->all.items[i]->usage.peak_bytes
                                     : (__int128)(tensors->refusal.count ? INT64_MAX : tensors->live_bytes + 1) << 63;
        if (fullness > most) {
            most = fullness;
            fullest = devices->all.items[i];
        }
    }
    return fullest;
}

/* Calls go on after one has failed, until a result is read. So the last to be refused need not be the one. */
static void describe_pool(struct finding *finding, const struct tensors *tensors, const char *message) {
    const struct tensor_refusal *refusal = &tensors->refusal;
    if (tensors->ended_in_refusal && refusal->variant.layer &&
        (refusal->count == 1 || strstr(message, refusal->variant.layer->type))) {
        finding->site = stack_site(refusal->stack);
        finding->layer = refusal->variant.layer;
        finding_evidence(finding, "%s needs %s for its results and temporary values.", refusal->variant.layer->label,
                         unit_bytes(refusal->bytes).text);
    }
    if (tensors->limit_bytes >= 0)
        finding_evidence(finding, "The pool had %s in use%s, and a limit of %s.", unit_bytes(tensors->live_bytes).text,
                         tensors->ended_in_refusal ? "" : " at the last call of a function",
                         unit_bytes(tensors->limit_bytes).text);
}

/* For a framework whose allocator is not followed, so that the exception has to say what was asked for. */
static void report_exception(struct inquiry *inquiry) {
    const struct uncaught *exception = &inquiry->pass->result->exception;
    const struct devices *devices = &inquiry->pass->result->devices;
    const struct framework *framework = NULL;
    const struct device *fullest = find_fullest(devices);
    for (size_t i = 0; exception->type && framework_at(i); i++)
        if (framework_at(i)->memory_words && strstr(exception->message, framework_at(i)->memory_words) &&
            process_uses(inquiry->process, framework_at(i)))
            framework = framework_at(i);
    if (!fullest || !framework)
        return;
    struct finding *finding = inquiry_report(inquiry, FINDING_OUT_OF_MEMORY, SEVERITY_ERROR);
    finding->time_ns = exception->time_ns;
    finding->site = stack_site(exception->stack);
    finding_title(finding, "Memory ran out in %s's pool, %son %s.", framework->name,
                  devices->all.count > 1 ? "likely " : "", inquiry_device_name(inquiry, fullest->index));
    finding_evidence(finding, "It said: %s", exception->message);
    if (fullest->tensors)
        describe_pool(finding, fullest->tensors, exception->message);
    finding_evidence(finding, "The process had taken %s of the device's %s.",
                     unit_bytes(fullest->usage.peak_bytes).text, unit_bytes(fullest->memory).text);
    if (blame_growth(inquiry, finding))
        return;
    finding_advice(finding, "%s", framework_advice(framework, exception->stack, ADVICE_KEEP_FEWER_ACTIVATIONS));
    if (fullest->usage.peak_bytes < fullest->memory / 5 * 4 && framework->advice[ADVICE_RAISE_LIMIT])
        finding_advice(finding, "%s", framework->advice[ADVICE_RAISE_LIMIT]);
}

static bool is_open(const struct inquiry *inquiry, const struct shortage *shortage) {
    return shortage->failure && !shortage->failure->is_explained && !was_overcome(inquiry, shortage);
}

static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    struct state *state = context;
    struct run_state *run = run_state;
    if (is_open(inquiry, &state->allocation))
        report(inquiry, run, &state->allocation);
    else if (is_open(inquiry, &state->library_call) && !state->library_call.failure->succeeded_later &&
             library_lacked_memory(&state->library_call))
        report(inquiry, run, &state->library_call);
    failures_explain(&inquiry->failures, SYMPTOM_NO_MEMORY, EVER);
    if (!inquiry_has(inquiry, FINDING_OUT_OF_MEMORY))
        report_exception(inquiry);
    const struct devices *devices = &inquiry->pass->result->devices;
    for (size_t i = 0; i < devices->all.count; i++) {
        const struct device *device = devices->all.items[i];
        if (refused_tensors(device) && !inquiry_has(inquiry, FINDING_OUT_OF_MEMORY) &&
            (inquiry_process_failed(inquiry) || !device->failed))
            report_refusal(inquiry, run, device);
        if (device->is_used)
            map_put(&run->used_cards, card_key(inquiry->process, device), run);
    }
}

static void conclude_run(void *run_state, const struct analysis *analysis, struct findings *findings) {
    struct run_state *run = run_state;
    (void)findings;
    for (size_t i = 0; i < run->full_cards.count; i++)
        full_card_finish(&run->full_cards.items[i], analysis);
    free(run->full_cards.items);
    for (size_t i = 0; i < run->hints.count; i++)
        run->hints.items[i].finding->is_withdrawn = map_get(&run->used_cards, run->hints.items[i].card) != NULL;
    free(run->hints.items);
    map_free(&run->used_cards, NULL);
}

const struct rule memory_rule = {.state_size = sizeof(struct state),
                                 .run_state_size = sizeof(struct run_state),
                                 .repeats = NO_REPEATS,
                                 .call = take_call,
                                 .conclude = conclude,
                                 .conclude_run = conclude_run};
