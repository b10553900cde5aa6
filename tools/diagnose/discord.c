#include "tools/diagnose/discord.h"

#include "tools/diagnose/parting.h"
#include "tools/diagnose/speed.h"
#include "tools/symbols/blocks.h"
#include "tools/views/process_view.h"

enum {
    MAX_RANKS_NAMED = 8
};

/* The ranks of one communicator, in order. */
struct group {
    struct member_log **members;
    size_t count;
    const struct map *whereabouts;
    const struct process **late;
};

static const struct collective *collective_at(const struct member_log *log, uint64_t number) {
    bool is_kept = number < log->count && number >= log->known_from && log->count - number <= COLLECTIVE_HISTORY;
    return is_kept ? &log->history.items[number % COLLECTIVE_HISTORY] : NULL;
}

static int64_t shown_rank(const struct member_log *log) {
    return log->process->rank >= 0 ? log->process->rank : log->rank;
}

static char *collective_words(const struct collective *collective) {
    static const char *const reductions[] = {"sum", "prod", "max", "min", "avg"};
    struct text text = {0};
    const struct data_type *type = data_type_of_nccl(collective->type);
    text_format(&text, "%s(count=%lld, %s", collective->function, (long long)collective->count,
                type ? type->name : "unknown type");
    if (collective->operation >= 0 && (size_t)collective->operation < COUNT_OF(reductions))
        text_format(&text, ", %s", reductions[collective->operation]);
    else if (collective->operation >= 0)
        text_format(&text, ", op=%d", collective->operation);
    if (collective->root >= 0)
        text_format(&text, ", root=%d", collective->root);
    text_add_char(&text, ')');
    return text_take(&text);
}

static bool same(const struct collective *a, const struct collective *b) {
    return a && b && strcmp(a->function, b->function) == 0 && a->count == b->count && a->type == b->type &&
           a->operation == b->operation && a->root == b->root;
}

/* What most ranks made, if most agree. Otherwise what some rank made. */
static const struct member_log *majority_at(struct group group, uint64_t number) {
    const struct member_log *leader = NULL;
    for (size_t i = 0, lead = 0; i < group.count; i++) {
        const struct collective *collective = collective_at(group.members[i], number);
        if (collective && !lead)
            leader = group.members[i];
        if (collective)
            lead = same(collective, collective_at(leader, number)) ? lead + 1 : lead - 1;
    }
    return leader;
}

static size_t count_alike(struct group group, const struct member_log *log, uint64_t number) {
    const struct collective *own = collective_at(log, number);
    size_t count = 0;
    for (size_t i = 0; i < group.count; i++) {
        const struct collective *other = collective_at(group.members[i], number);
        count += own ? same(own, other) && own->lines == other->lines : !other;
    }
    return count;
}

static const struct whereabouts *whereabouts_of(struct group group, const struct process *process) {
    return map_get(group.whereabouts, (uintptr_t)process);
}

/* Without a collective of that number, it is where it ended. The caller frees the collective's words. */
static struct party party_at(struct group group, const struct member_log *log, const struct member_log *other,
                             uint64_t number) {
    const struct collective *collective = collective_at(log, number);
    const struct whereabouts *end = whereabouts_of(group, log->process);
    return (struct party){end,
                          shown_rank(log),
                          count_alike(group, log, number),
                          collective          ? collective->stack
                          : end->has_finished ? NULL
                                              : end->stack,
                          collective ? collective_words(collective) : NULL,
                          collective && map_get(&other->lines, collective->lines)};
}

/*
 * Say one rank calls a barrier at line 5 and then at 9, and the other only at 9. The first two pair up, so the other
 * rank ends well and this one waits at 9. They parted at 5: there the other's collective is one that this rank made
 * later.
 */
static uint64_t find_shift(const struct member_log *ahead, const struct member_log *late, uint64_t end) {
    for (uint64_t number = end > COLLECTIVE_HISTORY ? end - COLLECTIVE_HISTORY : 0; number < end; number++) {
        const struct collective *own = collective_at(ahead, number), *other = collective_at(late, number);
        for (uint64_t later = number + 1; own && other && own->lines != other->lines && later < ahead->count; later++)
            if (collective_at(ahead, later)->lines == other->lines && own->lines && other->lines)
                return number;
    }
    return end;
}

/* A rank that has failed, or is stuck by itself within the loops that both ran, has gone no other way. */
static bool has_gone_on(const struct member_log *log, const struct whereabouts *end, const struct collective *missed) {
    struct source_block loop = block_around(missed->stack, BLOCK_OUTER_LOOP);
    bool has_left = loop.head && stack_own_lines(end->stack) && !block_holds(loop, end->stack) &&
                    map_get(&log->lines, missed->lines) && !end->has_failed;
    return end->has_finished || has_left || (end->awaits_ranks && end->stack);
}

/* For two ranks that differ at this number, and may have parted before it. */
static bool explain_by_lines(struct group group, const struct member_log *a, const struct member_log *b,
                             uint64_t number, struct finding *finding) {
    uint64_t shift = find_shift(a, b, number), other_shift = find_shift(b, a, number);
    const struct member_log *first = other_shift < shift ? b : a, *second = first == a ? b : a;
    uint64_t start = other_shift < shift ? other_shift : shift;
    const struct whereabouts *end = whereabouts_of(group, second->process);
    const struct collective *own = collective_at(first, start), *other = collective_at(second, start);
    if (!own || !own->stack || (other ? !other->stack : !has_gone_on(second, end, own)))
        return false;
    struct party parties[] = {party_at(group, first, second, start), party_at(group, second, first, start)};
    char *before = string_copy(finding->title);
    bool is_explained = parting_explain(parties[0], parties[1], start < number, finding);
    if (is_explained && start < number)
        finding_evidence(finding,
                         "Those two were taken for a pair, so a later collective is left without its partner.");
    else if (is_explained && !other)
        finding_evidence(finding, "%s", before);
    free(before);
    free((char *)parties[0].collective);
    free((char *)parties[1].collective);
    return is_explained;
}

static bool explain_difference(struct group group, uint64_t number, struct finding *finding) {
    const struct member_log *usual = majority_at(group, number), *odd = NULL;
    size_t agreeing = 0, differing = 0;
    for (size_t i = 0; usual && i < group.count; i++) {
        const struct collective *collective = collective_at(group.members[i], number);
        agreeing += same(collective, collective_at(usual, number));
        if (!collective || same(collective, collective_at(usual, number)) || ++differing > MAX_RANKS_NAMED)
            continue;
        odd = odd ? odd : group.members[i];
        char *words = collective_words(collective);
        finding_evidence(finding, "As collective %s, rank %lld called %s%s.", unit_count((int64_t)number + 1).text,
                         (long long)shown_rank(group.members[i]), words, at_site(stack_site(collective->stack)).text);
        free(words);
    }
    if (!odd)
        return false;
    const struct collective *common = collective_at(usual, number), *own = collective_at(odd, number);
    char *theirs = collective_words(common), *its = collective_words(own);
    char *others = agreeing > differing ? string_copy("the other ranks")
                                        : string_format("rank %lld", (long long)shown_rank(usual));
    finding_title(finding, "The job hangs because rank %lld called %s where %s called %s%s.",
                  (long long)shown_rank(odd), its, others, theirs, at_site(stack_site(common->stack)).text);
    if (!explain_by_lines(group, usual, odd, number, finding) && own->stack) {
        finding->site = own->stack->site;
        finding->layer = NULL;
    }
    free(others);
    free(theirs);
    free(its);
    return true;
}

/* The line to look at is the late rank's, not that of the ranks that wait. One that has finished has none. */
static void add_whereabouts(struct group group, const struct process *process, struct finding *finding) {
    const struct whereabouts *end = whereabouts_of(group, process);
    *group.late = process;
    if (!end || !end->stack || end->has_finished)
        return;
    finding_title(finding, "%s It %s at %s.", finding->title, process->state == PROCESS_RUNNING ? "is" : "was last",
                  end->stack->site->label);
    finding->site = end->stack->site;
    finding->layer = NULL;
}

static enum discord explain_delay(struct group group, uint64_t fewest, struct finding *finding) {
    const struct member_log *usual = majority_at(group, fewest), *late = NULL;
    size_t behind = 0;
    for (size_t i = 0; i < group.count; i++) {
        const struct member_log *log = group.members[i];
        if (log->count > fewest || ++behind > MAX_RANKS_NAMED)
            continue;
        struct text ending = {0};
        late = late ? late : log;
        process_add_ending(&ending, log->process);
        finding_evidence(finding, "The process of rank %lld (pid %u) made %s collective%s, and %s.",
                         (long long)shown_rank(log), log->process->pid, unit_count((int64_t)fewest).text,
                         plural(fewest), text_string(&ending));
        text_free(&ending);
    }
    if (!late)
        return DISCORD_NONE;
    char *words = usual ? collective_words(collective_at(usual, fewest)) : string_copy("a collective");
    char *more = behind > 1 ? string_format(" and %zu more", behind - 1) : string_copy("");
    finding_title(finding, "The job waits for rank %lld%s, which never called %s, collective %s of the other ranks.",
                  (long long)shown_rank(late), more, words, unit_count((int64_t)fewest + 1).text);
    free(words);
    free(more);
    if (usual && explain_by_lines(group, usual, late, fewest, finding))
        return DISCORD_CERTAIN;
    add_whereabouts(group, late->process, finding);
    return late->process->state == PROCESS_EXITED ? DISCORD_CERTAIN : DISCORD_BEHIND;
}

static enum discord explain_absence(struct group group, struct finding *finding) {
    int64_t rank = 0;
    while ((size_t)rank < group.count && group.members[rank]->rank == rank)
        rank++;
    if (rank >= group.members[0]->size)
        return DISCORD_NONE;
    finding_title(finding, "The job likely waits for rank %lld, which never joined the communicator.", (long long)rank);
    finding_evidence(finding, "Only %zu of its %lld ranks did, unless the others' traces are in another folder.",
                     group.count, (long long)group.members[0]->size);
    const struct process_list *all = &group.members[0]->process->run->all;
    for (size_t i = 0; i < all->count; i++) {
        if (all->items[i]->rank == rank && whereabouts_of(group, all->items[i]) &&
            whereabouts_of(group, all->items[i])->stack) {
            add_whereabouts(group, all->items[i], finding);
            break;
        }
    }
    return DISCORD_BEHIND;
}

static enum discord explain_group(struct group group, bool has_all_members, struct finding *finding) {
    uint64_t fewest = UINT64_MAX, most = 0;
    for (size_t i = 0; i < group.count; i++) {
        const struct member_log *log = group.members[i];
        /* Equal ranks mean that several communicators look alike, and cannot be told apart. */
        if (log->has_gap || log->rank < 0 || (i && log->rank == group.members[i - 1]->rank))
            return DISCORD_NONE;
        fewest = log->count < fewest ? log->count : fewest;
        most = log->count > most ? log->count : most;
    }
    for (uint64_t number = fewest > COLLECTIVE_HISTORY ? fewest - COLLECTIVE_HISTORY : 0; number < fewest; number++)
        if (explain_difference(group, number, finding))
            return DISCORD_CERTAIN;
    if (fewest < most)
        return explain_delay(group, fewest, finding);
    return has_all_members && group.members[0]->count == 0 ? explain_absence(group, finding) : DISCORD_NONE;
}

static int compare_logs(const void *left, const void *right) {
    const struct member_log *a = *(struct member_log *const *)left, *b = *(struct member_log *const *)right;
    return a->group != b->group ? COMPARE(a->group, b->group) : COMPARE(a->rank, b->rank);
}

static bool is_at_same_lines(const struct whereabouts *a, const struct whereabouts *b) {
    return a->has_finished == b->has_finished &&
           (a->has_finished || stack_own_lines(a->stack) == stack_own_lines(b->stack));
}

static struct party party_at_end(const struct map *all, const struct run *run, const struct whereabouts *end) {
    struct party party = {end, end->process->rank, .stack = end->has_finished ? NULL : end->stack};
    for (size_t i = 0; i < run->processes.count; i++) {
        const struct whereabouts *other = map_get(all, (uintptr_t)run->processes.items[i]);
        party.count +=
            other && other->steps == end->steps && other->process->rank != NO_RANK && is_at_same_lines(end, other);
    }
    party.is_shared = !block_around(party.stack, BLOCK_ON_RANK).head && block_around(party.stack, BLOCK_LOOP).head;
    return party;
}

/* Ranks also wait for each other outside NCCL, as in Gloo. Then only the lines that they ended at can be compared. */
static bool explain_by_endings(const struct map *all, const struct run *run, struct finding *finding) {
    const struct whereabouts *first = map_get(all, (uintptr_t)finding->process), *second = NULL;
    if (!first || !first->awaits_ranks || !first->stack || first->has_finished || first->process->rank == NO_RANK)
        return false;
    for (size_t i = 0; i < run->processes.count; i++) {
        const struct whereabouts *other = map_get(all, (uintptr_t)run->processes.items[i]);
        if (!other || other->process->rank == NO_RANK || other->process->rank == first->process->rank ||
            (other->process->parent && other->process->parent->rank == other->process->rank))
            continue;
        if (!other->has_finished && !(other->awaits_ranks && other->stack))
            return false;
        second = second || is_at_same_lines(first, other) ? second : other;
    }
    return second && parting_explain(party_at_end(all, run, first), party_at_end(all, run, second), false, finding);
}

enum discord discord_explain(const struct collectives *collectives, const struct run *run, struct finding *finding,
                             const struct process **late) {
    struct member_log **logs = collectives->logs.items;
    enum discord discord = DISCORD_NONE;
    bool has_all_members = run->processes.count == run->all.count && !collectives->lacks_members;
    VECTOR_SORT(collectives->logs, compare_logs);
    for (size_t first = 0, end; !discord && first < collectives->logs.count; first = end) {
        for (end = first; end < collectives->logs.count && logs[end]->group == logs[first]->group;)
            end++;
        discord = explain_group((struct group){logs + first, end - first, &collectives->whereabouts, late},
                                has_all_members, finding);
    }
    if (discord != DISCORD_CERTAIN && explain_by_endings(&collectives->whereabouts, run, finding))
        return DISCORD_CERTAIN;
    if (discord && !finding->fix.count)
        finding_advice(finding,
                       "Every rank must make the same collectives in the same order. In the rank that differs, "
                       "look for a wait, a branch, an exception or a shorter data set that the others did not have.");
    return discord;
}
