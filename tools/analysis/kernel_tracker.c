#include "tools/analysis/kernel_tracker.h"

#include "tools/analysis/timing.h"
#include "tools/state/work.h"
#include "tools/trace/makeup.h"

enum {
    MAX_RANGED_KERNELS = 1 << 16, /* pairs of a kernel and a range */
    MAX_SUBMISSIONS = 1 << 18,    /* how far back an activity can still find its call */
    MAX_RUNS = 1 << 15,
};

static const uint64_t further_key = UINT64_MAX - 1;

/* A kernel in this process. */
struct known_kernel {
    struct kernel *kernel;
    uint64_t awaited; /* launches that have been counted, and not yet timed */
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

/* The calls of one kind in one range, whose kernels and times its makeup has yet to share out. */
struct gathered {
    const struct kind *kind;
    const char *range;
    uint64_t counted_calls, timed_calls, ns;
};

/* A loop makes the same launches again and again. The first goes into the tables, and the rest wait here as a count. */
struct launch_run {
    struct kernel *kernel;
    struct launcher launcher;
    struct geometry geometry;
    int device;
    uint64_t count;
};

static const struct catalog *catalog_of(const struct kernel_tracker *tracker) {
    return &tracker->ops->objects->process->catalog;
}

static struct recent_kernel *recent_of(const struct kernel_tracker *tracker, int64_t id) {
    return (struct recent_kernel *)&tracker->recent[(uint64_t)id % COUNT_OF(tracker->recent)];
}

static bool has_name(const struct kernel_tracker *tracker, int64_t id) {
    return id >= 0 &&
           (recent_of(tracker, id)->id_plus_one == (uint64_t)id + 1 || catalog_kernel(catalog_of(tracker), id));
}

/* The table knows what each kernel will have cost by the end. */
static void choose_costliest(struct kernel_tracker *tracker) {
    const struct kinds *kinds = &tracker->ops->objects->process->kinds;
    for (size_t i = 0; i < kinds->all.count; i++) {
        const struct kind_row *row = kinds->all.items[i]->row;
        uint32_t kernel_plus_one = row->kernel_plus_one ? row->kernel_plus_one : row->estimate.kernel_plus_one;
        if (kernel_plus_one && row->header.sort <= ROW_PIECE)
            costliest_add(&tracker->costliest, kernel_plus_one - 1, kinds->all.items[i]);
    }
    costliest_choose(&tracker->costliest, COSTLY_KERNELS);
}

static struct kernel *find_row(struct kernel_tracker *tracker, int64_t id, const char *range) {
    const char *symbol = catalog_kernel(catalog_of(tracker), id);
    struct kernel *kernel = kernels_get(tracker->kernels, symbol, range, false);
    if (kernel)
        return kernel;
    if (!tracker->costliest.has_chosen)
        choose_costliest(tracker);
    kernel = kernels_get(tracker->kernels, symbol, range, !symbol || costliest_has(&tracker->costliest, (uint64_t)id));
    return kernel ? kernel : kernels_get_further(tracker->kernels);
}

static struct known_kernel *kernel_of(struct kernel_tracker *tracker, int64_t id, const struct submission *submission) {
    const char *range = submission ? submission->range : NULL;
    if (id >= 0 && !range && recent_of(tracker, id)->id_plus_one == (uint64_t)id + 1)
        return recent_of(tracker, id)->known;
    id = has_name(tracker, id) ? id : -1;
    uint64_t key = range_group_key((uint64_t)id, range);
    struct known_kernel *known = map_get(&tracker->by_id, key);
    if (!known && range && tracker->by_id.count >= MAX_RANGED_KERNELS)
        known = map_get(&tracker->by_id, key = further_key);
    if (!known) {
        map_put(&tracker->by_id, key, known = allocate(sizeof *known));
        known->kernel = key == further_key ? kernels_get_further(tracker->kernels) : find_row(tracker, id, range);
    }
    if (id >= 0 && !range)
        *recent_of(tracker, id) = (struct recent_kernel){(uint64_t)id + 1, known};
    return known;
}

static void end_run(struct kernel_tracker *tracker, const struct launch_run *run) {
    if (run->count)
        kernels_add_launches(tracker->kernels, run->kernel, run->count, run->launcher, &run->geometry, run->device);
}

static void count_awaited(struct kernel_tracker *tracker, const struct submission *submission,
                          struct known_kernel *known, uint64_t count) {
    struct launcher launcher = submission->launcher;
    uint64_t key =
        (uintptr_t)known ^ (uintptr_t)launcher.op << 8 ^ (uint64_t)launcher.site << 20 ^ submission->geometry.grid[0];
    struct launch_run *run = &tracker->runs[key * 0x9e3779b97f4a7c15 >> 40 & (tracker->run_count - 1)];
    known->awaited += count;
    if (run->kernel == known->kernel && run->launcher.site == launcher.site && run->launcher.op == launcher.op &&
        run->launcher.function == launcher.function && run->device == submission->device &&
        memcmp(&run->geometry, &submission->geometry, sizeof run->geometry) == 0) {
        run->count += count;
        return;
    }
    end_run(tracker, run);
    *run = (struct launch_run){known->kernel, launcher, submission->geometry, submission->device, 0};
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
    *tracker = (struct kernel_tracker){.kernels = kernels, .ops = ops, .run_count = 1};
    while (tracker->run_count < MAX_RUNS && tracker->run_count < 4 * ops->objects->process->kinds.all.count)
        tracker->run_count *= 2;
    tracker->runs = allocate(tracker->run_count * sizeof *tracker->runs);
    tracker->submissions = (struct history){.item_size = sizeof(struct submission),
                                            .limit = MAX_SUBMISSIONS,
                                            .forget = forget_submission,
                                            .context = tracker};
    tracker->function_names = allocate(catalog_of(tracker)->functions.count * sizeof *tracker->function_names);
}

static struct gathered *gathered_of(struct kernel_tracker *tracker, const struct kind *kind, const char *range) {
    range = tracker->gathered.count < MAX_RANGED_KERNELS ? range : NULL;
    uint64_t key = range_group_key(kind->index + 1ULL, range);
    struct gathered *gathered = map_get(&tracker->gathered, key);
    if (!gathered) {
        map_put(&tracker->gathered, key,
                *VECTOR_PUSH(tracker->gathered_in_order) = gathered = allocate(sizeof *gathered));
        *gathered = (struct gathered){.kind = kind, .range = range};
    }
    return gathered;
}

void kernel_tracker_finish(struct kernel_tracker *tracker) {
    map_free(&tracker->gathered, free);
    free(tracker->gathered_in_order.items);
    history_free(&tracker->submissions);
    for (size_t i = 0; i < tracker->run_count; i++)
        end_run(tracker, &tracker->runs[i]);
    free(tracker->runs);
    map_free(&tracker->by_id, free);
    costliest_free(&tracker->costliest);
    free(tracker->function_names);
}

static struct submission *find_submission(const struct kernel_tracker *tracker, int64_t lane, uint64_t serial) {
    struct submission *submission = history_find(&tracker->submissions, lane, serial);
    return submission && submission->serial == serial ? submission : NULL;
}

static const char *name_of(struct kernel_tracker *tracker, const struct function *function) {
    const char **name = &tracker->function_names[function->index];
    if (!*name)
        *name = kernels_keep_function(tracker->kernels, function->name);
    return *name;
}

static struct submission *add_submission(struct kernel_tracker *tracker, const struct call *call, int device) {
    const struct call *root = call;
    while (root->parent)
        root = root->parent;
    bool may_be_op = call->parent || call_traits(call) & (TRAIT_COMPUTE | TRAIT_COLLECTIVE);
    struct submission *submission = history_add(&tracker->submissions, call->lane);
    /* One by one, since the compiler would clear it first, and slowly. */
    submission->serial = call->serial;
    submission->call_id = call->id;
    submission->start_ns = call->start_ns;
    submission->launcher = (struct launcher){name_of(tracker, root->function),
                                             may_be_op ? op_tracker_find(tracker->ops, call->lane, call->serial) : NULL,
                                             call_stack(call), call->site};
    submission->range = range_tracker_group(tracker->ops->ranges, call);
    submission->kernel = NULL;
    submission->geometry = (struct geometry){0};
    submission->tid = call->tid;
    submission->launches = submission->unnamed = 0;
    submission->device = (int16_t)device;
    submission->is_launch = call_traits(call) & TRAIT_LAUNCH;
    submission->is_opaque_graph = call_traits(call) & TRAIT_GRAPH_LAUNCH && call_succeeded(call) && !call->captured;
    if (makeup_to_count(call)) {
        gathered_of(tracker, call->kind, submission->range)->counted_calls++;
        submission->is_opaque_graph = false;
    }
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
    if (is_captured) {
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
    if (call->is_uncounted)
        return;
    struct submission *submission = outermost == call ? add_submission(tracker, call, device)
                                                      : find_submission(tracker, call->lane, outermost->serial);
    /* Another profiler names a kernel only by its run, which for the last launches came after the recording. */
    bool is_known = call->kernel >= 0 || !process_is_imported(tracker->ops->objects->process);
    if (submission && call_traits(call) & TRAIT_LAUNCH && call_succeeded(call) && is_known)
        add_launch(tracker, submission, call, is_captured);
}

/* Whether this is the time of a launch that has been counted under this name. */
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
    if (is_only_launch && !((uint32_t)activity->grid[0] && (uint32_t)activity->block[0]))
        latest->geometry = submission->geometry;
    else
        latest->geometry = geometry_of_activity(activity);
    if (!claim_launch(tracker, activity, known, submission))
        kernels_add_launches(tracker->kernels, known->kernel, 1, latest->launcher, &latest->geometry, activity->device);
    if (submission)
        submission->is_opaque_graph = false;
    distribution_add(&known->kernel->time, (uint64_t)activity->duration_ns);
    site_totals_add(&known->kernel->sites, latest->launcher.stack, latest->launcher.site, 0,
                    (uint64_t)activity->duration_ns);
    known->kernel->source = source_of_sum(known->kernel->source, activity->source);
}

static struct launcher launcher_without_call(struct kernel_tracker *tracker, const struct function *function,
                                             const struct kind *kind, uint32_t site) {
    function = kind && kind->outermost ? kind->outermost : function;
    return (struct launcher){function ? name_of(tracker, function) : NULL, op_tracker_find_by_kind(tracker->ops, kind),
                             sites_stack(catalog_of(tracker), site), site};
}

/* A launch inside another is the same launch, and only names it if that has no name. */
void kernel_tracker_add_launches(struct kernel_tracker *tracker, const struct kind *kind, uint64_t count) {
    const struct kind *launch = kind_outermost_with(kind, TRAIT_LAUNCH),
                      *work = kind_outermost_with(kind, TRAITS_DEVICE_WORK);
    struct call call = kind_as_call(launch), submitted = kind_as_call(work);
    int64_t id = (int64_t)kind->row->kernel_plus_one - 1;
    bool is_captured = false, is_named_around = false;
    for (const struct kind *around = kind; around; around = around->parent) {
        is_captured |= kind_is(around, KIND_CAPTURED);
        is_named_around |= around != kind && kind_traits(around) & TRAIT_LAUNCH &&
                           has_name(tracker, (int64_t)around->row->kernel_plus_one - 1);
    }
    if (is_named_around || (!has_name(tracker, id) && (kind != launch || is_captured)))
        return;
    if (is_captured) {
        kernel_of(tracker, id, NULL)->kernel->captured += count;
        return;
    }
    struct launcher launcher = launcher_without_call(tracker, work->function, work, submitted.site);
    struct geometry geometry = geometry_of_launch(&call);
    int device = stream_place(tracker->ops->objects, &submitted).device;
    kernels_add_launches(tracker->kernels, kernel_of(tracker, id, NULL)->kernel, count, launcher, &geometry, device);
    if (kind != launch)
        kernels_add_launches(tracker->kernels, kernel_of(tracker, -1, NULL)->kernel, -count, launcher, &geometry, -1);
}

void kernel_tracker_add_summary(struct kernel_tracker *tracker, const struct activity *sum, uint64_t launches,
                                uint64_t captured) {
    if (!launches && !captured)
        return;
    struct kernel *kernel = kernel_of(tracker, sum->kernel, NULL)->kernel;
    kernel->captured += captured;
    if (launches)
        kernels_add_launches(tracker->kernels, kernel, launches,
                             launcher_without_call(tracker, sum->function, sum->call_kind, sum->site),
                             &(struct geometry){0}, sum->device);
}

/* `place` has only a range, or is NULL. */
static void add_sum(struct kernel_tracker *tracker, const struct activity *sum, uint64_t count, uint64_t longest_ns,
                    const struct submission *place) {
    struct launcher launcher = launcher_without_call(tracker, sum->function, sum->call_kind, sum->site);
    lines_add_time(tracker->kernels->lines, launcher.stack, sum->site, count, (uint64_t)sum->duration_ns, sum->source);
    tracker->kernels->timed[sum->kind].count += count;
    tracker->kernels->timed[sum->kind].unattributed += sum->function ? 0 : count;
    tracker->kernels->timed[sum->kind].device_ns += (uint64_t)sum->duration_ns;
    if (sum->kind != ACTIVITY_KERNEL)
        return;
    bool names_launches = sum->seen == LAUNCH_SEEN_UNNAMED && has_name(tracker, sum->kernel);
    bool takes_call_name =
        kind_traits(sum->call_kind) & TRAIT_LAUNCH && sum->seen == LAUNCH_SEEN && sum->call_kind->row->kernel_plus_one;
    struct kernel *kernel =
        kernel_of(tracker, takes_call_name ? sum->call_kind->row->kernel_plus_one - 1 : sum->kernel, place)->kernel;
    if (names_launches)
        kernels_add_launches(tracker->kernels, kernel_of(tracker, -1, place)->kernel, -count, launcher,
                             &(struct geometry){0}, -1);
    if (names_launches || sum->seen == LAUNCH_UNSEEN)
        kernels_add_launches(tracker->kernels, kernel, count, launcher, &(struct geometry){0}, sum->device);
    kernel->source = source_of_sum(kernel->source, sum->source);
    distribution_add_sum(&kernel->time, count, (uint64_t)sum->duration_ns, longest_ns);
    site_totals_add(&kernel->sites, launcher.stack, launcher.site, 0, (uint64_t)sum->duration_ns);
}

static void share_out(struct kernel_tracker *tracker, const struct gathered *gathered) {
    const struct makeup *makeup = gathered->kind->makeup;
    const struct submission place = {.range = gathered->range};
    for (size_t i = 0; i < makeup->parts.count; i++) {
        const struct makeup_part *part = &makeup->parts.items[i];
        struct activity sum = activity_of_piece(part->piece);
        uint64_t launches = makeup_rounded(part->runs * (double)gathered->counted_calls);
        uint64_t timed = makeup_rounded(part->runs * (double)gathered->timed_calls);
        if (sum.seen == LAUNCH_UNSEEN && launches)
            kernels_add_launches(tracker->kernels, kernel_of(tracker, sum.kernel, &place)->kernel, launches,
                                 launcher_without_call(tracker, sum.function, sum.call_kind, sum.site),
                                 &(struct geometry){0}, sum.device);
        sum.seen = sum.seen == LAUNCH_UNSEEN ? LAUNCH_UNSAID : sum.seen;
        sum.source = SOURCE_ESTIMATE;
        sum.duration_ns = (int64_t)makeup_rounded(part->share * (double)gathered->ns);
        if (timed && part->share > 0)
            add_sum(tracker, &sum, timed, 0, &place);
    }
}

void kernel_tracker_share_out(struct kernel_tracker *tracker) {
    for (size_t i = 0; i < tracker->gathered_in_order.count; i++)
        share_out(tracker, tracker->gathered_in_order.items[i]);
}

static bool gather_time(struct kernel_tracker *tracker, const struct activity *activity, uint64_t calls,
                        const char *range) {
    if (!makeup_shares_out(activity->call_kind, activity->kind))
        return false;
    struct gathered *gathered = gathered_of(tracker, activity->call_kind, range);
    gathered->timed_calls += calls;
    gathered->ns += (uint64_t)activity->duration_ns;
    return true;
}

void kernel_tracker_add_times(struct kernel_tracker *tracker, const struct activity *sum, uint64_t count,
                              uint64_t longest_ns) {
    if (!gather_time(tracker, sum, count, NULL))
        add_sum(tracker, sum, count, longest_ns, NULL);
}

void kernel_tracker_count_makeup(struct kernel_tracker *tracker, const struct kind *kind, uint64_t calls) {
    gathered_of(tracker, kind, NULL)->counted_calls += calls;
}

static void add_time(struct kernel_tracker *tracker, const struct activity *activity, struct submission *submission) {
    lines_add_time(tracker->kernels->lines, tracker->latest.launcher.stack, activity->site, 1,
                   (uint64_t)activity->duration_ns, activity->source);
    tracker->kernels->timed[activity->kind].count++;
    tracker->kernels->timed[activity->kind].unattributed += !submission && !activity->function;
    tracker->kernels->timed[activity->kind].device_ns += (uint64_t)activity->duration_ns;
    if (activity->kind == ACTIVITY_KERNEL)
        add_kernel_time(tracker, activity, submission);
}

void kernel_tracker_add_activity(struct kernel_tracker *tracker, const struct activity *activity) {
    struct submission *submission = find_submission(tracker, activity->lane, activity->serial);
    tracker->latest.kernel = NULL;
    tracker->latest.geometry = (struct geometry){0};
    tracker->latest.launcher =
        submission ? submission->launcher
                   : launcher_without_call(tracker, activity->function, activity->call_kind, activity->site);
    tracker->latest.call_id = submission ? submission->call_id : 0;
    tracker->latest.call_start_ns = submission ? submission->start_ns : 0;
    tracker->latest.tid = submission ? submission->tid : 0;
    if (activity->site != tracker->latest.launcher.site) {
        tracker->latest.launcher.site = activity->site;
        tracker->latest.launcher.stack = sites_stack(catalog_of(tracker), activity->site);
    }
    if (!gather_time(tracker, activity, 1, submission ? submission->range : NULL))
        add_time(tracker, activity, submission);
    if (submission && activity->source == SOURCE_ESTIMATE)
        history_forget_if_last(&tracker->submissions, (uint32_t)activity->lane, submission);
}
