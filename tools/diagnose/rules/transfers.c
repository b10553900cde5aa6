/* sync-heavy, pageable-copies and copy-bound. The account says what they cost, and the calls say how they come about.
 */
#include "tools/analysis/copies.h"
#include "tools/diagnose/rule.h"
#include "tools/diagnose/speed.h"
#include "tools/frameworks/activity.h"

enum {
    TINY_BYTES = 1024,
    MAX_HABITS = 4096,
};

/* The waits, or the pageable copies, of one line. */
struct habit {
    uint64_t count, reads, flags_in_backward; /* the last are reads of one byte */
    int64_t bytes, blocked_ns;
    struct quoted_call example;
};

struct state {
    struct map waits, copies; /* by site */
    bool has_read;            /* a few bytes, with no wait or other work since */
};

static void add_to(int64_t *sum, int64_t more) {
    *sum = time_clamp((__int128)*sum + more);
}

static struct habit *habit_of(struct map *habits, const struct inquiry *inquiry, const struct call *call) {
    uint64_t key = habits->count < MAX_HABITS ? (uintptr_t)call_site(call) : 0;
    struct habit *habit = map_get(habits, key);
    if (!habit) {
        map_put(habits, key, habit = allocate(sizeof *habit));
        quoted_call_set(&habit->example, inquiry->pass->model, call);
    }
    add_to(&habit->blocked_ns, call_duration(call));
    return habit;
}

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    if (!(call_traits(call) & (TRAITS_DEVICE_WORK | TRAIT_WAIT)) || call->depth || !call_succeeded(call) ||
        call->captured)
        return;
    struct copy copy =
        call_traits(call) & TRAIT_COPY ? copy_decode(inquiry->pass->memory, call) : (struct copy){.bytes = -1};
    bool is_read = copy.bytes >= 0 && copy.bytes <= TINY_BYTES && copy.direction == DEVICE_TO_HOST;
    /* A read and the wait after it are one. */
    if (is_read || call_traits(call) & TRAIT_WAIT) {
        struct habit *habit = habit_of(&state->waits, inquiry, call);
        habit->count += is_read || !state->has_read;
        habit->reads += is_read;
        habit->flags_in_backward += is_read && copy.bytes == 1 && call->site & SITE_BACKWARD;
    }
    state->has_read = is_read;
    if (copy.is_pageable && copy.bytes > TINY_BYTES && inquiry->pass->step_costs->steps > 1) {
        struct habit *habit = habit_of(&state->copies, inquiry, call);
        habit->count++;
        add_to(&habit->bytes, copy.bytes);
    }
}

/* Gives the one that blocked for longest, or NULL. */
static const struct habit *add_up(const struct map *habits, struct habit *sum) {
    const struct habit *top = NULL;
    for (size_t i = 0; i < habits->capacity; i++) {
        const struct habit *habit = habits->entries[i].value;
        if (!habit)
            continue;
        sum->count += habit->count;
        sum->reads += habit->reads;
        sum->flags_in_backward += habit->flags_in_backward;
        add_to(&sum->bytes, habit->bytes);
        add_to(&sum->blocked_ns, habit->blocked_ns);
        top = top && top->blocked_ns >= habit->blocked_ns ? top : habit;
    }
    return top;
}

static void look_at_waits(const struct state *state, struct inquiry *inquiry, const struct account *account) {
    struct habit all = {0};
    struct loss loss = account_loss(account, PART_SYNCHRONISING, 0, IN_COPY);
    const struct habit *longest = add_up(&state->waits, &all),
                       *top = loss.top ? map_get(&state->waits, (uintptr_t)loss.top->site) : NULL;
    if (steps_wait_between_launches(&inquiry->pass->result->steps))
        loss.ns += account_loss(account, PART_LAUNCHING, 0, 0).ns;
    struct finding *finding = longest && loss.top ? inquiry_report_loss(inquiry, FINDING_SYNC_HEAVY, loss.ns) : NULL;
    if (!finding)
        return;
    finding_title(finding, "The program waited for the GPU %s times%s, which left it idle for %s.",
                  unit_count((int64_t)all.count).text, all.reads > all.count / 2 ? " to read a few bytes" : "",
                  share_of_steps(account, loss.ns).text);
    finding_add_step_time(finding, account, loss.ns);
    finding_evidence(finding, "It was blocked for %s. After each wait the device had nothing queued.",
                     unit_duration(all.blocked_ns).text);
    finding->site = loss.top->site;
    finding_quote(finding, &(top ? top : longest)->example);
    const char *checking = all.flags_in_backward > all.count / 2
                               ? inquiry_advice(inquiry, loss.top->stack, ADVICE_READ_LESS_IN_BACKWARD)
                               : NULL;
    if (checking)
        finding_evidence(finding, "%s of the waits read one flag inside the backward pass, as anomaly detection does.",
                         unit_share((int64_t)all.flags_in_backward, (int64_t)all.count).text);
    finding_advice(finding, "%s", checking ? checking : inquiry_advice(inquiry, loss.top->stack, ADVICE_READ_LESS));
}

static const char *pinning_advice(const struct inquiry *inquiry) {
    const struct lines *lines = &inquiry->pass->analysis->lines;
    for (size_t i = 0; i < lines->all.count; i++)
        if (stack_is_loading_data(lines->all.items[i]->stack))
            return inquiry_advice(inquiry, lines->all.items[i]->stack, ADVICE_PIN_BATCHES);
    return inquiry_advice(inquiry, NULL, ADVICE_PIN_BUFFERS);
}

static int64_t bytes_between_host_and_devices(const struct devices *devices) {
    __int128 bytes = 0;
    for (size_t i = 0; i < devices->all.count; i++)
        bytes += (__int128)devices->all.items[i]->copies[HOST_TO_DEVICE].bytes +
                 devices->all.items[i]->copies[DEVICE_TO_HOST].bytes;
    return time_clamp(bytes);
}

/* Pinned memory saves the staging, and moves twice as fast. */
static bool look_at_pageable(const struct state *state, struct inquiry *inquiry, const struct account *account,
                             struct loss copying) {
    struct habit all = {0};
    const struct habit *top = add_up(&state->copies, &all);
    if (!top || top->count * 2 < account->steady_steps)
        return false;
    double share = (double)all.bytes / (double)bytes_between_host_and_devices(&inquiry->pass->result->devices);
    double moving_ns = (double)copying.ns * (share < 1 ? share : 1);
    int64_t lost_ns = account_loss(account, PART_SYNCHRONISING, IN_COPY, 0).ns + (int64_t)moving_ns;
    struct finding *finding = inquiry_report_loss(inquiry, FINDING_PAGEABLE_COPIES, lost_ns);
    if (!finding)
        return false;
    finding->saving_ns = time_clamp((__int128)((double)finding->saving_ns * (1 - moving_ns / 2 / (double)lost_ns)));
    finding_title(finding, "Each step copies %s through host memory that is not pinned.",
                  unit_bytes(all.bytes / (int64_t)(inquiry->pass->step_costs->steps - 1)).text);
    finding_evidence(
        finding, "%s asynchronous copies moved %s, and blocked the host for %s while the driver staged them.",
        unit_count((int64_t)all.count).text, unit_bytes(all.bytes).text, unit_duration(all.blocked_ns).text);
    finding_quote(finding, &top->example);
    finding_advice(finding, "%s", pinning_advice(inquiry));
    return true;
}

static void look_at_copies(const struct state *state, struct inquiry *inquiry, const struct account *account) {
    struct loss loss = account_loss(account, PART_COPIES, 0, WITHIN_DEVICE);
    if (look_at_pageable(state, inquiry, account, loss) || !loss.top)
        return;
    struct finding *finding = inquiry_report_loss(inquiry, FINDING_COPY_BOUND, loss.ns);
    if (!finding)
        return;
    finding->site = loss.top->site;
    finding_title(finding, "The GPU only copies, and computes nothing, for %s.", share_of_steps(account, loss.ns).text);
    finding_add_step_time(finding, account, loss.ns);
    finding_evidence(finding, "The costliest copies%s take %s on average.", at_site(finding->site).text,
                     unit_duration(loss.top->work_ns / (int64_t)loss.top->pieces).text);
    finding_advice(finding,
                   "Copy less: keep the data on the device, or send it in a smaller type and convert it there. "
                   "Or copy the next step's data from pinned memory on a stream of its own, while this one computes.");
}

static void habit_free(void *habit) {
    quoted_call_free(&((struct habit *)habit)->example);
    free(habit);
}

static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    struct state *state = context;
    const struct account *account = inquiry_account(inquiry);
    (void)run_state;
    if (account) {
        look_at_waits(state, inquiry, account);
        look_at_copies(state, inquiry, account);
    }
    map_free(&state->waits, habit_free);
    map_free(&state->copies, habit_free);
}

const struct rule transfers_rule = {
    .state_size = sizeof(struct state), .repeats = OUTER_REPEATS, .call = take_call, .conclude = conclude};
