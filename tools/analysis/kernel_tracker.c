#include "tools/analysis/kernel_tracker.h"

#include "tools/analysis/timing.h"
#include "tools/state/work.h"
#include "tools/trace/limits.h"

enum {
    MAX_RANGED_KERNELS = 1 << 16, /* pairs of a kernel and a range */
    MAX_SUBMISSIONS = 1 << 18     /* how far back an activity can still find its call */
};

static const uint64_t untracked_key = UINT64_MAX - 1;

/* A kernel in this process. */
struct known_kernel {
    struct kernel *kernel; /* NULL if the run has no room for it */
    uint64_t awaited;      /* launches that have been counted, and not yet timed */
};

/* An outermost call of device work, which is what an activity names. */
struct submission {
    uint64_t serial, call_id;
    int64_t start_ns;
    struct launcher launcher;
    const char *range;
    struct known_kernel *kernel; /* with `geometry`, of its last launch; NULL while that has no name */
    struct geometry geometry;
    uint32_t tid, launches;
    uint32_t unnamed; /* launches that are not counted yet, since a record may still name them */
    int16_t device;
    bool is_launch, is_opaque_graph;
};

static const struct catalog *catalog_of(const struct kernel_tracker *tracker) {
    return &tracker->ops->objects->process->catalog;
}

static bool has_name(const struct kernel_tracker *tracker, int64_t id) {
    return id >= 0 && catalog_kernel(catalog_of(tracker), id);
}

static struct known_kernel *kernel_of(struct kernel_tracker *tracker, int64_t id, const struct submission *submission) {
    const char *range = submission ? submission->range : NULL;
    id = has_name(tracker, id) ? id : -1;
    uint64_t key = range_group_key((uint64_t)id, range);
    struct known_kernel *known = map_get(&tracker->by_id, key);
    if (!known && range && tracker->by_id.count >= MAX_RANGED_KERNELS)
        known = map_get(&tracker->by_id, key = untracked_key);
    if (!known) {
        map_put(&tracker->by_id, key, known = allocate(sizeof *known));
        if (key != untracked_key)
            known->kernel =
                kernels_get(tracker->kernels, id < 0 ? NULL : catalog_kernel(catalog_of(tracker), id), range);
    }
    return known;
}

static void count_awaited(struct kernel_tracker *tracker, const struct submission *submission,
                          struct known_kernel *known, uint64_t count) {
    known->awaited += count;
    kernels_add_launches(tracker->kernels, known->kernel, count, submission->launcher, &submission->geometry,
                         submission->device);
}

static void forget_submission(void *context, void *item) {
    struct kernel_tracker *tracker = context;
    const struct submission *submission = item;
    tracker->kernels->opaque_graph_launches += submission->is_opaque_graph;
    if (submission->unnamed)
        count_awaited(tracker, submission, kernel_of(tracker, -1, submission), submission->unnamed);
}

void kernel_tracker_init(struct kernel_tracker *tracker, struct kernels *kernels, struct op_tracker *ops) {
    *tracker = (struct kernel_tracker){.kernels = kernels, .ops = ops};
    tracker->submissions = (struct history){.item_size = sizeof(struct submission),
                                            .limit = MAX_SUBMISSIONS,
                                            .forget = forget_submission,
                                            .context = tracker};
    tracker->function_names = allocate(catalog_of(tracker)->functions.count * sizeof *tracker->function_names);
}

void kernel_tracker_finish(struct kernel_tracker *tracker) {
    history_free(&tracker->submissions);
    map_free(&tracker->by_id, free);
    free(tracker->function_names);
}

static struct submission *find_submission(const struct kernel_tracker *tracker, int64_t lane, uint64_t serial) {
    struct submission *submission = history_find(&tracker->submissions, lane, serial);
    return submission && submission->serial == serial ? submission : NULL;
}

static const char *name_of(struct kernel_tracker *tracker, const struct function *function) {
    const char **name = &tracker->function_names[function->index];
    if (!*name)
        *name = kernels_keep_function(tracker->kernels, function);
    return *name;
}

static struct submission *add_submission(struct kernel_tracker *tracker, const struct call *call, int device) {
    const struct call *root = call;
    while (root->parent)
        root = root->parent;
    bool may_be_op = call->parent || call_traits(call) & (TRAIT_COMPUTE | TRAIT_COLLECTIVE);
    struct submission *submission = history_add(&tracker->submissions, call->lane, call->serial);
    submission->call_id = call->id;
    submission->start_ns = call->start_ns;
    submission->launcher = (struct launcher){name_of(tracker, root->function),
                                             may_be_op ? op_tracker_find(tracker->ops, call->lane, call->serial) : NULL,
                                             call_stack(call), call->site};
    submission->range = range_tracker_group(tracker->ops->ranges, call);
    submission->tid = call->tid;
    submission->device = (int16_t)device;
    submission->is_launch = call_traits(call) & TRAIT_LAUNCH;
    submission->is_opaque_graph = call_traits(call) & TRAIT_GRAPH_LAUNCH && call_succeeded(call) && !call->captured;
    return submission;
}

/* The runtime may launch by a handle that has no name, and the driver call inside it by one that has. */
static void add_launch(struct kernel_tracker *tracker, struct submission *submission, const struct call *call,
                       bool is_captured) {
    bool is_nested = call_is_inside(call, TRAIT_LAUNCH);
    if (!is_nested) {
        submission->kernel = NULL;
        submission->launches += !is_captured;
        submission->unnamed += !is_captured;
        submission->geometry = geometry_of_launch(call);
    }
    if (submission->kernel || !has_name(tracker, call->kernel))
        return;
    struct known_kernel *known = submission->kernel = kernel_of(tracker, call->kernel, submission);
    if (is_captured && known->kernel) {
        known->kernel->captured++;
    } else if (submission->unnamed) {
        submission->unnamed--;
        count_awaited(tracker, submission, known, 1);
    }
}

void kernel_tracker_begin_call(struct kernel_tracker *tracker, const struct call *call, int device) {
    const struct call *outermost = call;
    bool is_captured = call->captured;
    for (const struct call *around = call->parent; around; around = around->parent) {
        outermost = call_traits(around) & TRAITS_DEVICE_WORK ? around : outermost;
        is_captured |= around->captured;
    }
    if (call->carried || call->is_remnant)
        return;
    struct submission *submission = outermost == call ? add_submission(tracker, call, device)
                                                      : find_submission(tracker, call->lane, outermost->serial);
    if (submission && call_traits(call) & TRAIT_LAUNCH && call_succeeded(call))
        add_launch(tracker, submission, call, is_captured);
}

/* Whether this is the time of a launch that has been counted under this name. Format 1 does not say. */
static bool claim_launch(struct kernel_tracker *tracker, const struct activity *activity, struct known_kernel *known,
                         struct submission *submission) {
    if (activity->seen == LAUNCH_SEEN_UNNAMED && has_name(tracker, activity->kernel)) {
        if (submission && submission->unnamed)
            submission->unnamed--;
        else
            kernels_add_launches(tracker->kernels, kernel_of(tracker, -1, NULL)->kernel, UINT64_MAX,
                                 tracker->latest.launcher, &(struct geometry){0}, -1);
        return false;
    }
    if (activity->seen != LAUNCH_UNSAID)
        return activity->seen != LAUNCH_UNSEEN;
    if (submission && submission->unnamed && (submission->launches == 1 || !known->awaited)) {
        submission->unnamed--;
        return false;
    }
    if ((submission && !submission->launches) || !known->awaited)
        return false;
    known->awaited--;
    return true;
}

static void add_kernel_time(struct kernel_tracker *tracker, const struct activity *activity,
                            struct submission *submission) {
    struct attribution *latest = &tracker->latest;
    bool is_only_launch = submission && submission->launches == 1;
    bool takes_call_name =
        is_only_launch && submission->kernel && (submission->is_launch || !has_name(tracker, activity->kernel));
    struct known_kernel *known =
        takes_call_name ? submission->kernel : kernel_of(tracker, activity->kernel, submission);
    latest->kernel = known->kernel;
    latest->geometry = geometry_of_activity(activity);
    if (is_only_launch && !geometry_is_known(&latest->geometry))
        latest->geometry = submission->geometry;
    if (!claim_launch(tracker, activity, known, submission))
        kernels_add_launches(tracker->kernels, known->kernel, 1, latest->launcher, &latest->geometry, activity->device);
    if (submission)
        submission->is_opaque_graph = false;
    if (known->kernel) {
        distribution_add(&known->kernel->time, (uint64_t)activity->duration_ns);
        site_totals_add(&known->kernel->sites, latest->launcher.stack, latest->launcher.site, 0,
                        (uint64_t)activity->duration_ns);
        known->kernel->source = source_of_sum(known->kernel->source, activity->source);
    }
}

static struct launcher launcher_without_call(struct kernel_tracker *tracker, const struct function *function,
                                             uint64_t shape) {
    bool has_dropped = tracker->ops->objects->process->lanes.dropped_work.count;
    return (struct launcher){.function = function ? name_of(tracker, function) : NULL,
                             .op = has_dropped ? op_tracker_find_by_hash(tracker->ops, function, shape) : NULL};
}

void kernel_tracker_add_dropped(struct kernel_tracker *tracker, const struct dropped_work *work) {
    const struct work_key *key = &work->key;
    const struct function *function =
        key->function_plus_one ? catalog_function(catalog_of(tracker), key->function_plus_one - 1) : NULL;
    struct launcher launcher = launcher_without_call(tracker, function, key->shape);
    launcher.site = (uint32_t)key->site;
    launcher.stack = sites_stack(catalog_of(tracker), launcher.site);
    tracker->kernels->timed[key->kind].count += work->sums.pieces;
    tracker->kernels->timed[key->kind].device_ns += work->sums.device_ns;
    if (key->kind != ACTIVITY_KERNEL)
        return;
    struct kernel *kernel = kernel_of(tracker, (int64_t)key->kernel_plus_one - 1, NULL)->kernel;
    if (work->sums.count)
        kernels_add_launches(tracker->kernels, kernel, work->sums.count, launcher, &(struct geometry){0},
                             (int)(key->device_plus_one % LIMIT_DEVICES) - 1);
    if (!kernel)
        return;
    kernel->captured += work->sums.captured;
    kernel->source = source_of_sum(kernel->source, (enum activity_source)(work->sums.source & 3));
    distribution_add_sum(&kernel->time, work->sums.pieces, work->sums.device_ns, work->sums.longest_ns);
    site_totals_add(&kernel->sites, launcher.stack, launcher.site, 0, work->sums.device_ns);
}

void kernel_tracker_add_activity(struct kernel_tracker *tracker, const struct activity *activity) {
    struct submission *submission = find_submission(tracker, activity->lane, activity->serial);
    if (submission)
        tracker->latest = (struct attribution){.launcher = submission->launcher,
                                               .call_id = submission->call_id,
                                               .call_start_ns = submission->start_ns,
                                               .tid = submission->tid};
    else
        tracker->latest =
            (struct attribution){.launcher = launcher_without_call(tracker, activity->function, activity->shape)};
    if (activity->site != tracker->latest.launcher.site) {
        tracker->latest.launcher.site = activity->site;
        tracker->latest.launcher.stack = sites_stack(catalog_of(tracker), activity->site);
    }
    lines_add_time(tracker->kernels->lines, tracker->latest.launcher.stack, activity->site, 1,
                   (uint64_t)activity->duration_ns, activity->source);
    tracker->kernels->timed[activity->kind].count++;
    tracker->kernels->timed[activity->kind].unattributed += !submission && !activity->function;
    tracker->kernels->timed[activity->kind].device_ns += (uint64_t)activity->duration_ns;
    if (activity->kind == ACTIVITY_KERNEL)
        add_kernel_time(tracker, activity, submission);
}
