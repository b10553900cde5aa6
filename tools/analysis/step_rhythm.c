#include "tools/analysis/step_rhythm.h"

#include "tools/analysis/step_layers.h"
#include "tools/analysis/step_mark.h"

enum {
    MAX_CANDIDATES = 2048,
    MOST_KERNELS_OF_A_BARE_LOOP = 4,
};

static const struct stack *stack_of(const struct repeat *repeat) {
    return sites_stack(repeat->function->catalog, repeat->site);
}

/* A loop goes on when its kernels or its lines change, so what it does throughout marks it best. */
static bool outlasts(const struct repeat *a, const struct repeat *b) {
    return 0.9 * (double)(a->last - a->first) > (double)(b->last - b->first) + 2 * usual_gap(b) &&
           3 * usual_gap(a) > usual_gap(b);
}

/* Of several optimizers, the one that steps least often closes the loop. */
static const struct repeat *find_optimizer(const struct repeats *repeats) {
    const struct repeat *best = NULL;
    for (size_t i = 0; i < repeats->all.count; i++) {
        const struct repeat *each = repeats->all.items[i];
        if (each->likeness == SAME_OPTIMIZER && each->count >= FEWEST_STEPS &&
            each->last - each->first >= repeats->work / 4 && (!best || each->count <= best->count))
            best = each;
    }
    return best;
}

/* The same for one line of a Python model, whoever calls it: the prompt's pass and the tokens' share theirs. */
static uint64_t code_of(const struct repeat *repeat) {
    const struct stack *at = stack_of(repeat);
    while (at && frame_roles(at->frame) & FRAME_IS_PLUMBING)
        at = at->outer;
    return at && at->outer && strstr(at->frame->file, ".py") ? beat_mix((uintptr_t)at->frame, repeat->function->index)
                                                             : 0;
}

static int compare_counts(const void *left, const void *right) {
    const struct repeat *a = *(struct repeat *const *)left, *b = *(struct repeat *const *)right;
    return a->count != b->count ? COMPARE(a->count, b->count) : COMPARE(a->order, b->order);
}

static bool computes(const struct repeat *repeat) {
    if (repeat->is_layer || repeat->likeness >= SAME_BURST)
        return false;
    return repeat->likeness == SAME_MODEL || !(repeat->function->traits & (TRAIT_COPY | TRAIT_MEMSET));
}

/* Moves to the front what computes at a steady rate through most of the work, the rarest first, and counts it. */
static size_t gather_candidates(struct repeats *repeats) {
    struct repeat **all = repeats->all.items;
    uint64_t steadiest = 0;
    size_t count = 0;
    VECTOR_SORT(repeats->all, compare_counts);
    for (size_t i = 0; i < repeats->all.count; i++)
        if (computes(all[i]) && all[i]->steady > steadiest)
            steadiest = all[i]->steady;
    for (size_t i = 0; i < repeats->all.count && count < MAX_CANDIDATES; i++) {
        struct repeat *each = all[i];
        if (computes(each) && each->steady && each->steady >= repeats->work / 4 && each->steady * 5 >= steadiest * 3) {
            each->code = code_of(each);
            all[i] = all[count];
            all[count++] = each;
        }
    }
    return count;
}

static bool is_outlasted(struct repeat *const *candidates, size_t count, const struct repeat *repeat) {
    for (size_t i = 0; i < count; i++)
        if (outlasts(candidates[i], repeat) && (candidates[i]->site & SITE_BACKWARD) >= (repeat->site & SITE_BACKWARD))
            return true;
    return false;
}

static bool has_busier_twin(struct repeat *const *candidates, size_t count, const struct repeat *repeat) {
    for (size_t i = 0; repeat->code && i < count; i++)
        if (candidates[i]->code == repeat->code && candidates[i]->site != repeat->site &&
            candidates[i]->count >= 2 * repeat->count)
            return true;
    return false;
}

/* How many different calls its loop makes. */
static size_t count_peers(struct repeat *const *candidates, size_t count, const struct repeat *repeat) {
    size_t peers = 0;
    for (size_t i = 0; i < count; i++)
        peers += candidates[i]->likeness == SAME_CALL && are_as_frequent(candidates[i], repeat);
    return peers;
}

/* Of the calls that are made once in the same loop, the one that misses fewest turns and has no extra ones. */
static const struct repeat *steadiest_peer(struct repeat *const *candidates, size_t count,
                                           const struct repeat *repeat) {
    const struct repeat *best = repeat;
    for (size_t i = 0; i < count; i++) {
        const struct repeat *each = candidates[i];
        double turns_more = ((double)each->steady - (double)best->steady) / usual_gap(best);
        if (are_as_frequent(each, repeat) && (each->site & SITE_BACKWARD) == (repeat->site & SITE_BACKWARD) &&
            turns_more > (each->count < best->count ? -0.9 : 0.9))
            best = each;
    }
    return best;
}

static bool is_backward(const struct repeat *repeat) {
    return repeat->scope.kind == SCOPE_BACKWARD || stack_starts_backward(stack_of(repeat));
}

static const struct repeat *find_backward(struct repeat *const *candidates, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (stack_starts_backward(stack_of(candidates[i])) && !is_outlasted(candidates, count, candidates[i]))
            return candidates[i];
    for (size_t i = 0; i < count; i++)
        if (is_backward(candidates[i]) && !is_outlasted(candidates, count, candidates[i]))
            return steadiest_peer(candidates, count, candidates[i]);
    return NULL;
}

/* Keeps at the front those that can mark a loop, still the rarest first, and counts them. */
static size_t drop_side_issues(struct repeat **candidates, size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct repeat *each = candidates[i];
        if (!has_busier_twin(candidates + i, count - i, each) && !is_outlasted(candidates, count, each)) {
            candidates[i] = candidates[kept];
            candidates[kept++] = each;
        }
    }
    return kept;
}

static const struct repeat *find_model(struct repeat *const *candidates, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (candidates[i]->likeness == SAME_MODEL)
            return candidates[i];
    return NULL;
}

/* Loops nest: layers, steps, logging, epochs. The step is the outermost that has real work of its own. */
static const struct repeat *find_loop(struct repeat *const *candidates, size_t count) {
    size_t most_peers = 0;
    for (size_t i = 0; i < count; i++) {
        size_t peers = count_peers(candidates, count, candidates[i]);
        most_peers = peers > most_peers ? peers : most_peers;
    }
    for (size_t i = 0; i < count; i++) {
        size_t peers = count_peers(candidates, count, candidates[i]);
        if (candidates[i]->function->traits & (TRAIT_COMPUTE | TRAIT_GRAPH_LAUNCH) ||
            (peers >= 2 && peers * 2 >= most_peers))
            return steadiest_peer(candidates, count, candidates[i]);
    }
    return count ? candidates[count - 1] : NULL;
}

/*
 * A compiled function that does most of the work, and is more than one operation, is the step. Another, as one that
 * evaluates now and then, would pass for the loop around it. Gives its rarest call, or NULL.
 */
static const struct repeat *find_main_function(const struct repeats *repeats, struct repeat *const *candidates,
                                               size_t count) {
    for (size_t i = 0; i < count; i++) {
        const struct model_layer *function = is_kernel(candidates[i]) ? candidates[i]->compiled : NULL;
        uint64_t work = 0, variety = 0;
        for (size_t j = i; function && j < count; j++) {
            bool counts = candidates[j]->compiled == function && is_kernel(candidates[j]);
            uint64_t weight = counts ? weight_of_work(candidates[j]->function->traits) : 0;
            work += weight * candidates[j]->count;
            variety += weight;
        }
        if (work * 2 > repeats->work && variety > MOST_KERNELS_OF_A_BARE_LOOP)
            return steadiest_peer(candidates, count, candidates[i]);
    }
    return NULL;
}

/* The order of what a step can be, after the user's mark. */
static const struct repeat *find_anchor(struct repeats *repeats) {
    const struct repeat *optimizer = find_optimizer(repeats);
    size_t count = gather_candidates(repeats);
    struct repeat **candidates = repeats->all.items;
    const struct repeat *backward = find_backward(candidates, count);
    if (optimizer && !(backward && outlasts(backward, optimizer)))
        return optimizer;
    if (backward)
        return backward;
    count = drop_side_issues(candidates, count);
    const struct repeat *model = find_model(candidates, count);
    model = model ? model : find_main_function(repeats, candidates, count);
    return model ? model : find_loop(candidates, count);
}

/* The most frequent wait or copy that comes steadily all through the loop, or NULL. */
static const struct repeat *find_outer_wait(const struct repeats *repeats, const struct repeat *loop) {
    const struct repeat *best = NULL;
    for (size_t i = 0; i < repeats->all.count; i++) {
        const struct repeat *each = repeats->all.items[i];
        if ((each->likeness == SAME_CALL || each->likeness == SAME_WAIT) && function_waits(each->function) &&
            each->count >= FEWEST_STEPS && each->steady * 4 >= (loop->last - loop->first) * 3 &&
            each->last + each->last_gap >= loop->last && !each->is_layer &&
            (!best || each->count > best->count || (each->count == best->count && each->order > best->order)))
            best = each;
    }
    return best;
}

/*
 * A bare loop, of a few kernels and nothing else, may be too little for a step. It is the inside of the loop that
 * waits for it if it is one line, or if that loop has a kernel of its own. How many turns it makes plays no part.
 */
static const struct repeat *find_enclosing(const struct repeats *repeats, const struct repeat *loop) {
    const struct repeat *wait = find_outer_wait(repeats, loop);
    uint64_t work = 0;
    bool is_one_line = true, has_inner_loop = false, has_outer_kernel = false;
    for (size_t i = 0; wait && i < repeats->all.count; i++) {
        const struct repeat *each = repeats->all.items[i];
        has_outer_kernel |= is_kernel(each) && are_as_frequent(each, wait) && each->steady * 2 >= wait->steady;
        if (each->count * 2 <= loop->count)
            continue;
        if (function_waits(each->function) || each->function->traits & (TRAIT_GRAPH_LAUNCH | TRAIT_COLLECTIVE))
            return loop;
        work += each->likeness == SAME_CALL ? each->count : 0;
        is_one_line &= each->site == loop->site;
        has_inner_loop |= is_more_frequent(each->count, loop->count);
    }
    bool is_bare = wait && (work + loop->count / 2) / loop->count <= MOST_KERNELS_OF_A_BARE_LOOP;
    return is_bare && (is_one_line || (has_outer_kernel && !has_inner_loop)) ? wait : loop;
}

/* Where no work comes once in every turn, only a loop's waits show that it goes on with other kernels or lines. */
static const struct repeat *follow_through(const struct repeats *repeats, const struct repeat *loop) {
    const struct repeat *burst = map_get(&repeats->by_key, burst_key(loop->site)), *best = loop;
    if (burst && !burst->is_layer && burst->count > loop->count && outlasts(burst, loop))
        return burst;
    for (size_t i = 0; i < repeats->all.count; i++) {
        const struct repeat *each = repeats->all.items[i];
        if (each->likeness == SAME_WAIT && !each->is_layer && each->count > loop->count && outlasts(each, loop) &&
            each->steady * 4 >= (each->last - each->first) * 3 && 1.5 * usual_gap(each) > usual_gap(loop) &&
            (best == loop || each->count <= best->count))
            best = each;
    }
    return best;
}

/* Goes outwards while the loop is one of layers. NULL if too few passes go through them. */
static const struct repeat *leave_layers(const struct repeats *repeats, const struct repeat *loop, bool is_native) {
    for (const struct repeat *pass; (pass = layers_find_pass(repeats, loop)); loop = pass)
        if (pass->count < FEWEST_STEPS)
            return is_native ? NULL : loop; /* in Python, a model would show in the stacks */
    return loop;
}

/* The top of the loop: of all that comes in every step, what came first. */
static const struct repeat *find_opener(const struct repeats *repeats, const struct repeat *anchor) {
    const struct repeat *best = anchor;
    for (size_t i = 0; i < repeats->all.count; i++) {
        const struct repeat *each = repeats->all.items[i];
        bool is_more_even = each->count % anchor->count == 0 && best->count % anchor->count;
        if (each->likeness < SAME_BURST &&
            (each->order < best->order || (each->order == best->order && is_more_even)) &&
            each->count >= anchor->count - anchor->count / 16 && each->last + anchor->last_gap >= anchor->last &&
            usual_gap(each) <= 1.5 * usual_gap(anchor))
            best = each;
    }
    return best;
}

/* Nothing of a step comes after its optimizer, but another anchor may lie between two layers. */
static uint64_t count_openers(const struct repeat *opener, const struct repeat *anchor) {
    if (anchor->likeness == SAME_OPTIMIZER || opener->count % anchor->count)
        return 0;
    return opener->count / anchor->count * opener->stride;
}

static struct rhythm rhythm_of(const struct repeat *anchor, const struct repeat *opener, const char *basis) {
    struct rhythm rhythm = {.count = anchor->count,
                            .anchor = anchor->key,
                            .stride = anchor->stride,
                            .opener = opener->likeness == SAME_WAIT ? 0 : opener->key,
                            .openers = count_openers(opener, anchor),
                            .last_position = anchor->last,
                            .site = anchor->site,
                            .function = anchor->function,
                            .basis = basis};
    if (anchor->function)
        rhythm.line = stack_site(anchor->likeness == SAME_MODEL ? anchor->scope.caller : stack_of(anchor));
    return rhythm;
}

/*
 * A line's runs are told apart by what the program does between them. Where that is nothing, as with a `train_step()`
 * that is alone in its loop, or only a wait now and then, the steps inside the line count its runs. Work that comes
 * once in each visit, as the prompt's does in `generate()`, shows that the visits are the runs after all.
 */
static struct rhythm find_marked(struct repeats *repeats, const char *mark) {
    const struct repeat *visits = map_get(&repeats->by_key, mark_key()), *inner = find_anchor(repeats);
    if (!visits)
        return (struct rhythm){0};
    bool has_more_runs = inner && is_more_frequent(inner->count, visits->count);
    for (size_t i = 0; visits->count > 1 && i < repeats->all.count; i++) {
        const struct repeat *each = repeats->all.items[i];
        has_more_runs &= !is_kernel(each) || each->count != visits->count || each->last < visits->last;
    }
    const struct stack *line = visits->function ? mark_find_line(mark, stack_of(visits)) : NULL;
    const char *basis = line ? "what begins" : "what begins with the NVTX range that --step-at names";
    if (has_more_runs && inner->likeness == SAME_CALL && !is_backward(inner))
        inner = leave_layers(repeats, inner, false);
    struct rhythm rhythm =
        has_more_runs ? rhythm_of(inner, find_opener(repeats, inner), basis) : rhythm_of(visits, visits, basis);
    rhythm.line = line ? line->frame : NULL;
    return rhythm;
}

static bool has_layers(const struct repeats *repeats) {
    for (size_t i = 0; i < repeats->all.count; i++)
        if (repeats->all.items[i]->is_layer && repeats->all.items[i]->count >= FEWEST_STEPS)
            return true;
    return false;
}

static struct rhythm find_unmarked(struct repeats *repeats, bool is_native) {
    const struct repeat *anchor = find_anchor(repeats);
    const char *basis = "one turn of the loop";
    if (!anchor)
        return (struct rhythm){.has_only_layers = has_layers(repeats)};
    if (anchor->likeness == SAME_OPTIMIZER) {
        basis = "one step of the optimizer";
    } else if (is_backward(anchor)) {
        basis = "one backward pass";
    } else if ((anchor = follow_through(repeats, anchor))->likeness == SAME_MODEL) {
        basis = "one call of the model";
    } else if ((anchor = leave_layers(repeats, find_enclosing(repeats, anchor), is_native)) == NULL) {
        return (struct rhythm){.has_only_layers = true};
    }
    return rhythm_of(anchor, find_opener(repeats, anchor), basis);
}

static bool may_have_work(const struct catalog *catalog) {
    for (size_t i = 0; i < catalog->functions.count; i++)
        if (catalog->functions.items[i]->traits & TRAITS_DEVICE_WORK)
            return true;
    return false;
}

static struct rhythm find_imported(struct repeats *repeats, const struct process *process) {
    struct rhythm rhythm = find_marked(repeats, STEP_RANGE);
    rhythm.basis = note_text(process->identity, FIELD(process, steps));
    return rhythm;
}

/*
 * Everything that repeats inside one of these is a layer. But where most work is eager and lies in few of the gaps
 * between them, they only evaluate what an eager loop trains.
 */
static struct rhythm find_in_framework(struct repeats *repeats) {
    const struct repeat *marks = map_get(&repeats->by_key, mark_key());
    size_t kept = 0;
    for (size_t i = 0; i < repeats->all.count; i++)
        if (repeats->all.items[i] != marks)
            repeats->all.items[kept++] = repeats->all.items[i];
    repeats->all.count = kept;
    if (!marks || marks->count < FEWEST_STEPS)
        return find_unmarked(repeats, false);
    bool is_eager = repeats->eager_work * 2 > repeats->work && repeats->eager_gaps * 2 <= marks->count;
    struct rhythm eager = is_eager ? find_unmarked(repeats, false) : (struct rhythm){0};
    return eager.count ? eager : rhythm_of(marks, marks, "one call of a compiled function");
}

static struct rhythm read_rhythm(struct process *process) {
    struct repeats repeats = {0};
    if (process_step_mark(process) || may_have_work(&process->catalog))
        repeats_read(&repeats, process);
    layers_find_in_frameworks(&repeats, process);
    struct rhythm rhythm =
        process->step_at                    ? find_marked(&repeats, process->step_at)
        : process_has_marked_steps(process) ? find_in_framework(&repeats)
        : process_step_mark(process)
            ? find_imported(&repeats, process)
            : find_unmarked(&repeats, process_is_imported(process) || !process->catalog.stacks->codes.count);
    repeats_free(&repeats);
    return rhythm;
}

/* A function does not outlast the load of its process. */
struct known_rhythm {
    struct rhythm rhythm;
    const char *step_at;
    size_t function_plus_one;
};

struct rhythm rhythm_find(struct process *process) {
    struct known_rhythm *known = process->rhythm;
    if (process->window.last_blocks || process->state == PROCESS_RUNNING || process->state == PROCESS_UNKNOWN)
        return read_rhythm(process);
    if (!known || known->step_at != process->step_at || known->function_plus_one > process->catalog.functions.count) {
        struct rhythm rhythm = read_rhythm(process);
        process->rhythm = known = reallocate(known, sizeof *known);
        *known = (struct known_rhythm){rhythm, process->step_at, rhythm.function ? rhythm.function->index + 1 : 0};
    }
    known->rhythm.function =
        known->function_plus_one ? process->catalog.functions.items[known->function_plus_one - 1] : NULL;
    return known->rhythm;
}
