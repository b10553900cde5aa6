#include "tools/diagnose/pending.h"
#include "tools/analysis/geometry.h"

enum {
    MOST_KINDS = 1 << 17
};

static const uint64_t runs_kernels = TRAITS_DEVICE_WORK & ~(TRAIT_COPY | TRAIT_MEMSET);

static struct launches **recent_place(struct pending *pending, uint64_t lane, uint64_t serial) {
    return &pending->recent[(serial + lane * 1021) % PENDING_RECENT];
}

static struct launches *find_recent(struct pending *pending, int64_t lane, uint64_t serial) {
    struct launches *launches = *recent_place(pending, (uint64_t)lane, serial);
    return launches && launches->last_lane == lane && launches->last_serial == serial ? launches : NULL;
}

static struct launches *find_or_add(struct pending *pending, struct launches wanted) {
    /* A graph is the same work wherever it is launched from. */
    uint32_t site = wanted.graph && !wanted.is_captured ? 0 : wanted.site;
    uint64_t parts[] = {wanted.function->index, (uint64_t)wanted.kernel,       site,
                        wanted.place.stream,    (uint64_t)wanted.place.device, 2 * wanted.graph + wanted.is_captured};
    uint64_t key = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        key = ((key ^ key >> 29) + parts[i]) * 0x9e3779b97f4a7c15;
    struct launches *launches = map_get(&pending->by_key, key);
    pending->is_partial |= !launches && pending->by_key.count == MOST_KINDS;
    if (launches || pending->by_key.count == MOST_KINDS)
        return launches;
    *(launches = allocate(sizeof *launches)) = wanted;
    map_put(&pending->by_key, key, launches);
    if (wanted.is_captured)
        *VECTOR_PUSH(pending->captured) = launches;
    return launches;
}

static uint64_t capture_of(const struct pending *pending, const struct arguments *arguments, int parameter) {
    return parameter < arguments->signature->parameter_count
               ? (uintptr_t)map_get(&pending->graphs, value_handle(argument_value(arguments, parameter)))
               : 0;
}

static void measure(struct launches *launches, const struct call *launch) {
    struct geometry geometry = geometry_of_launch(launch);
    double threads = 1;
    for (size_t i = 0; i < COUNT_OF(geometry.grid); i++)
        threads *= (double)geometry.grid[i] * geometry.block[i];
    launches->threads = threads > launches->threads ? threads : launches->threads;
}

static void add_work(struct pending *pending, const struct objects *objects, const struct call *call) {
    struct arguments arguments;
    if (call_traits(call) & TRAIT_GRAPH_LAUNCH)
        arguments_decode(&arguments, call);
    uint64_t graph = call->captured                           ? pending->captures
                     : call_traits(call) & TRAIT_GRAPH_LAUNCH ? capture_of(pending, &arguments, 0)
                                                              : 0;
    struct launches *launches =
        find_or_add(pending, (struct launches){call->function, call->kernel, call->site, stream_place(objects, call),
                                               graph, .is_captured = call->captured});
    if (!launches)
        return;
    if (!call->captured)
        forecast_add_work(&pending->forecast, call, launches->place, graph, launches);
    else if (call_traits(call) & TRAIT_LAUNCH)
        forecast_add_captured(&pending->forecast, call, graph, launches);
    if (!launches->is_listed) {
        launches->first_id = call->id;
        launches->first_ns = call->start_ns;
        launches->count = 0;
    }
    if (!launches->is_listed && !call->captured) {
        launches->is_listed = true;
        *VECTOR_PUSH(pending->listed) = launches;
    }
    if (call_traits(call) & TRAIT_LAUNCH)
        measure(launches, call);
    if (call->captured)
        launches->capture =
            (struct interval){launches->capture.end_ns ? launches->capture.start_ns : call->start_ns, call->end_ns};
    launches->count++;
    launches->last_ns = call->start_ns;
    launches->last_lane = call->lane;
    launches->last_serial = call->serial;
    launches->kernels = 0;
    launches->unreported = 1;
    *recent_place(pending, call->lane, call->serial) = launches;
}

/* A library's call is known by its first kernel, and has ended when all of them have. */
static void add_inner_launch(struct pending *pending, const struct call *call) {
    for (const struct call *outer = call->parent; outer; outer = outer->parent) {
        struct launches *launches = find_recent(pending, outer->lane, outer->serial);
        if (launches && launches->kernel < 0)
            launches->kernel = call->kernel;
        if (launches && !call_is_inside(call, TRAIT_LAUNCH)) {
            launches->unreported = ++launches->kernels;
            measure(launches, call);
            if (launches->is_captured)
                forecast_add_captured(&pending->forecast, call, launches->graph, launches);
        }
    }
}

static void vouch(struct pending *pending, struct place place, bool whole_device) {
    size_t kept = 0;
    for (size_t i = 0; i < pending->listed.count; i++) {
        struct launches *launches = pending->listed.items[i];
        bool same_device = launches->place.device == place.device || launches->place.device < 0 || place.device < 0;
        launches->is_listed =
            !same_device || !(whole_device || (launches->place.has_stream && launches->place.stream == place.stream));
        launches->ran_before |= !launches->is_listed;
        if (launches->is_listed)
            pending->listed.items[kept++] = launches;
        else
            launches->proven_threads = launches->threads;
    }
    pending->has_vouched |= kept < pending->listed.count;
    pending->listed.count = kept;
    if (!kept)
        forecast_restart(&pending->forecast);
}

/* By their parameters: (stream, graph *) and (instance *, graph). */
static void follow_graph(struct pending *pending, const struct arguments *arguments) {
    bool ends = arguments->signature->traits & TRAIT_ENDS_CAPTURE;
    uint64_t capture = ends ? pending->captures : capture_of(pending, arguments, 1);
    if (arguments->signature->parameter_count < 2 || pending->graphs.count >= MOST_KINDS)
        return;
    uint64_t handle = value_handle(argument_value(arguments, ends));
    if (capture)
        map_put(&pending->graphs, handle, (void *)capture);
    else
        map_remove(&pending->graphs, handle);
}

void pending_add_call(struct pending *pending, const struct objects *objects, const struct call *call) {
    uint64_t traits = call_traits(call);
    struct arguments arguments;
    if (traits & runs_kernels && !call_is_inside(call, TRAITS_DEVICE_WORK)) {
        add_work(pending, objects, call);
    } else if (traits & TRAIT_LAUNCH) {
        add_inner_launch(pending, call);
    } else if (traits & (TRAIT_COPY | TRAIT_MEMSET) && traits & TRAIT_ASYNCHRONOUS && !call->depth && !call->captured) {
        forecast_add_work(&pending->forecast, call, stream_place(objects, call), 0, NULL);
    } else if (traits & TRAIT_BEGINS_CAPTURE) {
        pending->captures++;
    } else if (traits & (TRAIT_DRAINS_DEVICE | TRAIT_DRAINS_STREAM) && call_succeeded(call)) {
        vouch(pending, stream_place(objects, call), traits & TRAIT_DRAINS_DEVICE);
    } else if (traits & (TRAIT_ENDS_CAPTURE | TRAIT_INSTANTIATES)) {
        arguments_decode(&arguments, call);
        follow_graph(pending, &arguments);
    }
}

void pending_add_activity(struct pending *pending, const struct activity *activity) {
    struct launches *launches = find_recent(pending, activity->lane, activity->serial);
    forecast_add_activity(&pending->forecast, activity);
    if (!launches || activity->source == SOURCE_ESTIMATE)
        return;
    if (activity->source != SOURCE_CUPTI)
        launches->unreported = 0;
    else if (activity->kind == ACTIVITY_KERNEL && !(launches->function->traits & TRAIT_GRAPH_LAUNCH))
        launches->unreported--;
}

void pending_narrow(struct pending *pending, const struct objects *objects, const struct call *call) {
    vouch(pending, (struct place){.device = -1}, true);
    add_work(pending, objects, call);
}

static void take_misfit(void *owner, int64_t misfit_ns) {
    struct launches *launches = owner;
    launches->misfit_ns = misfit_ns < launches->misfit_ns ? misfit_ns : launches->misfit_ns;
}

void pending_weigh_by_time(struct pending *pending, struct interval wait) {
    for (size_t i = 0; i < pending->listed.count; i++)
        pending->listed.items[i]->misfit_ns = INT64_MAX;
    forecast_weigh(&pending->forecast, wait, take_misfit);
}

void pending_open_graphs(struct pending *pending) {
    size_t count = pending->listed.count, kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct launches *launch = pending->listed.items[i];
        for (size_t j = 0; launch->graph && j < pending->captured.count; j++) {
            struct launches *node = pending->captured.items[j];
            if (node->graph != launch->graph)
                continue;
            launch->is_listed = false;
            if (node->is_listed)
                continue;
            *node = (struct launches){node->function,
                                      node->kernel,
                                      node->site,
                                      launch->place,
                                      node->graph,
                                      .is_captured = true,
                                      .is_listed = true,
                                      .ran_before = launch->ran_before,
                                      .count = launch->count,
                                      .first_id = node->first_id,
                                      .first_ns = launch->first_ns,
                                      .last_ns = launch->last_ns,
                                      .capture = node->capture,
                                      .unreported = launch->unreported};
            *VECTOR_PUSH(pending->listed) = node;
        }
    }
    for (size_t i = 0; i < pending->listed.count; i++)
        if (pending->listed.items[i]->is_listed)
            pending->listed.items[kept++] = pending->listed.items[i];
    pending->listed.count = kept;
}

void pending_free(struct pending *pending) {
    map_free(&pending->by_key, free);
    map_free(&pending->graphs, NULL);
    forecast_free(&pending->forecast);
    free(pending->listed.items);
    free(pending->captured.items);
}
