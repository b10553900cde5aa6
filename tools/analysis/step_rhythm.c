#include "tools/analysis/step_rhythm.h"

#include "tools/analysis/dropped_work.h"
#include "tools/state/dropped.h"
#include "tools/symbols/sites.h"
#include "tools/trace/reader.h"

enum {
    MAX_KEYS = 1 << 16,
    MAX_CANDIDATES = 2048,
    FEWEST_STEPS = 3,
    MOST_KERNELS_OF_A_BARE_LOOP = 4,
    FEWEST_TURNS_AROUND_LOGGING = 16,
};

/* All the work with one key. Gaps are in positions, which a busy machine does not disturb as it does times. */
struct repeat {
    uint64_t key, count, order;
    uint64_t first, last, last_gap;
    uint64_t steady; /* the sum of the gaps that are like their neighbour */
    double squared_gaps;
    bool was_steady;
    enum likeness likeness;
    uint32_t site;
    const struct function *function;
    uint64_t code; /* see code_of */
};

struct repeats {
    VECTOR(struct repeat *) all;
    struct map by_key;
    uint64_t calls;
};

static void add_repeat(struct repeats *repeats, uint64_t key, enum likeness likeness, const struct call *call,
                       uint64_t position) {
    struct repeat *repeat = map_get(&repeats->by_key, key);
    if (!repeat) {
        if (repeats->all.count >= MAX_KEYS && likeness != SAME_OPTIMIZER)
            return;
        map_put(&repeats->by_key, key, *VECTOR_PUSH(repeats->all) = repeat = allocate(sizeof *repeat));
        *repeat = (struct repeat){
            .key = key, .order = repeats->calls, .first = position, .last = position, .likeness = likeness};
    }
    uint64_t gap = position - repeat->last;
    bool is_steady = gap && gap < 2 * repeat->last_gap && repeat->last_gap < 2 * gap;
    repeat->steady += is_steady ? gap + (repeat->was_steady ? 0 : repeat->last_gap) : 0;
    repeat->was_steady = is_steady;
    repeat->squared_gaps += (double)gap * (double)gap;
    repeat->last_gap = gap;
    repeat->last = position;
    repeat->count++;
    repeat->site = call->site;
    repeat->function = call->function;
}

/* A line that ends one turn and begins the next has one visit too many. Its first call, just before it, is right. */
static void drop_straddling_visits(struct repeats *repeats) {
    for (size_t i = 1; i < repeats->all.count; i++) {
        struct repeat *visit = repeats->all.items[i];
        const struct repeat *call = repeats->all.items[i - 1];
        if (visit->likeness == SAME_VISIT && call->order == visit->order && visit->count > FEWEST_STEPS &&
            call->count % visit->count && call->count % (visit->count - 1) == 0)
            visit->count = visit->steady = 0;
    }
}

/* Gives the last position. */
static uint64_t read_repeats(struct repeats *repeats, struct process *process) {
    struct interval dropped = dropped_period(process);
    struct beat_reader beats = {0};
    struct reader *reader = reader_open(process);
    for (const struct trace_event *event; (event = reader_next(reader));) {
        if (event->kind != TRACE_BEGIN || interval_holds(dropped, event->call->start_ns))
            continue;
        if (call_is_rest(event->call)) {
            repeats->calls++;
            add_repeat(repeats, beat_read_rest(&beats, event->call), SAME_WAIT, event->call, beats.position);
        }
        if (!call_is_beat(event->call))
            continue;
        struct beat beat = beat_read(&beats, event->call);
        repeats->calls++;
        for (enum likeness likeness = 0; likeness < LIKENESSES; likeness++)
            if (beat.keys[likeness])
                add_repeat(repeats, beat.keys[likeness], likeness, event->call, beats.position);
    }
    reader_close(reader);
    beat_reader_free(&beats);
    drop_straddling_visits(repeats);
    return beats.position;
}

/* The gap that a random piece of work lies in. */
static double usual_gap(const struct repeat *repeat) {
    return repeat->last > repeat->first ? repeat->squared_gaps / (double)(repeat->last - repeat->first) : 0;
}

/* A loop goes on when its kernels or its lines change, so what it does throughout marks it best. */
static bool outlasts(const struct repeat *a, const struct repeat *b) {
    return 0.9 * (double)(a->last - a->first) > (double)(b->last - b->first) + 2 * usual_gap(b) &&
           3 * usual_gap(a) > usual_gap(b);
}

/* Of several optimizers, the one that steps least often closes the loop. */
static const struct repeat *find_optimizer(const struct repeats *repeats, uint64_t work) {
    const struct repeat *best = NULL;
    for (size_t i = 0; i < repeats->all.count; i++) {
        const struct repeat *each = repeats->all.items[i];
        if (each->likeness == SAME_OPTIMIZER && each->count >= FEWEST_STEPS && each->last - each->first >= work / 4 &&
            (!best || each->count <= best->count))
            best = each;
    }
    return best;
}

/* The same for one line of a Python model, whoever calls it: the prompt's pass and the tokens' share theirs. */
static uint64_t code_of(const struct repeat *repeat) {
    const struct stack *at = sites_stack(repeat->function->catalog, repeat->site);
    while (at && strstr(at->frame->file, "/torch/"))
        at = at->outer;
    return at && at->outer && strstr(at->frame->file, ".py") ? beat_mix((uintptr_t)at->frame, repeat->function->index)
                                                             : 0;
}

static int compare_counts(const void *left, const void *right) {
    const struct repeat *a = *(struct repeat *const *)left, *b = *(struct repeat *const *)right;
    return a->count != b->count ? COMPARE(a->count, b->count) : COMPARE(a->order, b->order);
}

static bool computes(const struct repeat *repeat) {
    return repeat->likeness < SAME_BURST && !(repeat->function->traits & (TRAIT_COPY | TRAIT_MEMSET));
}

/* Moves to the front what computes at a steady rate through most of the work, the rarest first, and counts it. */
static size_t gather_candidates(struct repeats *repeats, uint64_t work) {
    struct repeat **all = repeats->all.items;
    uint64_t steadiest = 0;
    size_t count = 0;
    VECTOR_SORT(repeats->all, compare_counts);
    for (size_t i = 0; i < repeats->all.count; i++)
        if (computes(all[i]) && all[i]->steady > steadiest)
            steadiest = all[i]->steady;
    for (size_t i = 0; i < repeats->all.count && count < MAX_CANDIDATES; i++) {
        struct repeat *each = all[i];
        if (computes(each) && each->steady && each->steady >= work / 4 && each->steady * 5 >= steadiest * 3) {
            each->code = code_of(each);
            all[i] = all[count];
            all[count++] = each;
        }
    }
    return count;
}

static bool are_as_frequent(const struct repeat *a, const struct repeat *b) {
    return a->count * 4 <= b->count * 5 && b->count * 4 <= a->count * 5;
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

/* PyTorch fills in the gradient of the loss once in each backward(), whatever the model. */
static bool starts_backward(const struct repeat *repeat) {
    const struct stack *stack = sites_stack(repeat->function->catalog, repeat->site);
    return stack && stack->frame->function && !strcmp(stack->frame->function, "_make_grads");
}

static bool is_backward(const struct repeat *repeat) {
    return repeat->site & SITE_BACKWARD || starts_backward(repeat);
}

/* Loops nest: layers, steps, logging, epochs. The step is the outermost that has real work of its own. */
static const struct repeat *find_loop(struct repeats *repeats, uint64_t work) {
    size_t count = gather_candidates(repeats, work), kept = 0, most_peers = 0;
    struct repeat **candidates = repeats->all.items;
    for (size_t i = 0; i < count; i++)
        if (starts_backward(candidates[i]) && !is_outlasted(candidates, count, candidates[i]))
            return candidates[i];
    for (size_t i = 0; i < count; i++)
        if (candidates[i]->site & SITE_BACKWARD && !is_outlasted(candidates, count, candidates[i]))
            return steadiest_peer(candidates, count, candidates[i]);
    for (size_t i = 0; i < count; i++) {
        struct repeat *each = candidates[i];
        if (!has_busier_twin(candidates + i, count - i, each) && !is_outlasted(candidates, count, each)) {
            candidates[i] = candidates[kept];
            candidates[kept++] = each;
        }
    }
    for (size_t i = 0; i < kept; i++) {
        size_t peers = count_peers(candidates, kept, candidates[i]);
        most_peers = peers > most_peers ? peers : most_peers;
    }
    for (size_t i = 0; i < kept; i++) {
        size_t peers = count_peers(candidates, kept, candidates[i]);
        if (candidates[i]->function->traits & (TRAIT_COMPUTE | TRAIT_GRAPH_LAUNCH) ||
            (peers >= 2 && peers * 2 >= most_peers))
            return steadiest_peer(candidates, kept, candidates[i]);
    }
    return kept ? candidates[kept - 1] : NULL;
}

/* People log every 5, 10 or 100 steps. Only many such stretches of a single line's work are taken for steps. */
static bool may_be_logging(const struct repeat *outer, const struct repeat *loop, bool is_one_line) {
    uint64_t turns = (loop->count + outer->count / 2) / outer->count;
    return turns % 5 == 0 && (!is_one_line || outer->count < FEWEST_TURNS_AROUND_LOGGING);
}

/* A few kernels that go round with no copy or wait of their own are the inside of the loop that has one. */
static const struct repeat *find_enclosing(const struct repeats *repeats, const struct repeat *loop) {
    const struct repeat *best = loop;
    uint64_t span = loop->last - loop->first, work = 0;
    bool is_one_line = true;
    for (size_t i = 0; i < repeats->all.count; i++) {
        const struct repeat *each = repeats->all.items[i];
        if (each->count * 2 <= loop->count)
            continue;
        if (function_waits(each->function) || each->function->traits & (TRAIT_GRAPH_LAUNCH | TRAIT_COLLECTIVE))
            return loop;
        work += each->likeness == SAME_CALL ? each->count : 0;
        is_one_line &= each->site == loop->site;
    }
    if ((work + loop->count / 2) / loop->count > MOST_KERNELS_OF_A_BARE_LOOP)
        return loop;
    for (size_t i = 0; i < repeats->all.count; i++) {
        const struct repeat *each = repeats->all.items[i];
        if (function_waits(each->function) && (each->likeness == SAME_CALL || each->likeness == SAME_WAIT) &&
            each->count >= FEWEST_STEPS && each->steady * 4 >= span * 3 && each->last >= loop->last &&
            (best == loop || each->count > best->count || (each->count == best->count && each->order > best->order)))
            best = each;
    }
    return may_be_logging(best, loop, is_one_line) ? loop : best;
}

/* Where no work comes once in every turn, only a loop's waits show that it goes on with other kernels or lines. */
static const struct repeat *follow_through(const struct repeats *repeats, const struct repeat *loop) {
    const struct repeat *burst = map_get(&repeats->by_key, burst_key(loop->site)), *best = loop;
    if (burst && burst->count > loop->count && outlasts(burst, loop))
        return burst;
    for (size_t i = 0; i < repeats->all.count; i++) {
        const struct repeat *each = repeats->all.items[i];
        if (each->likeness == SAME_WAIT && each->count > loop->count && outlasts(each, loop) &&
            each->steady * 4 >= (each->last - each->first) * 3 && 1.5 * usual_gap(each) > usual_gap(loop) &&
            (best == loop || each->count <= best->count))
            best = each;
    }
    return best;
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
    return anchor->likeness != SAME_OPTIMIZER && opener->count % anchor->count == 0 ? opener->count / anchor->count : 0;
}

static bool may_have_work(const struct catalog *catalog) {
    for (size_t i = 0; i < catalog->functions.count; i++)
        if (catalog->functions.items[i]->traits & TRAITS_DEVICE_WORK)
            return true;
    return false;
}

struct rhythm rhythm_find(struct process *process) {
    struct repeats repeats = {0};
    struct rhythm rhythm = {0};
    uint64_t work = may_have_work(&process->catalog) ? read_repeats(&repeats, process) : 0;
    const struct repeat *anchor = find_optimizer(&repeats, work), *loop = find_loop(&repeats, work);
    if (!anchor || (loop && is_backward(loop) && outlasts(loop, anchor)))
        anchor = loop && !is_backward(loop) ? find_enclosing(&repeats, follow_through(&repeats, loop)) : loop;
    const struct repeat *opener = anchor ? find_opener(&repeats, anchor) : NULL;
    if (anchor)
        rhythm = (struct rhythm){.count = anchor->count,
                                 .anchor = anchor->key,
                                 .opener = opener->likeness == SAME_WAIT ? 0 : opener->key,
                                 .openers = count_openers(opener, anchor),
                                 .last_position = anchor->last,
                                 .site = anchor->site,
                                 .function = anchor->function->index,
                                 .basis = anchor->likeness == SAME_OPTIMIZER ? "one step of the optimizer"
                                          : is_backward(anchor)              ? "one backward pass"
                                                                             : "one turn of the loop"};
    map_free(&repeats.by_key, free);
    free(repeats.all.items);
    return rhythm;
}
