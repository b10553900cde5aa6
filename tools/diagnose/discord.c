#include "tools/diagnose/discord.h"

#include "tools/views/process_view.h"

enum {
    MAX_RANKS_NAMED = 8
};

/* The ranks of one communicator, in order. */
struct group {
    struct member_log **members;
    size_t count;
    const struct map *whereabouts;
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
        finding_evidence(finding, "As collective %s, rank %lld called %s.", unit_count((int64_t)number + 1).text,
                         (long long)shown_rank(group.members[i]), words);
        free(words);
    }
    if (!odd)
        return false;
    char *theirs = collective_words(collective_at(usual, number)), *its = collective_words(collective_at(odd, number));
    if (agreeing > differing)
        finding_title(finding, "The job hangs because rank %lld called %s where the other ranks called %s.",
                      (long long)shown_rank(odd), its, theirs);
    else
        finding_title(finding, "The job hangs because rank %lld called %s where rank %lld called %s.",
                      (long long)shown_rank(odd), its, (long long)shown_rank(usual), theirs);
    free(theirs);
    free(its);
    return true;
}

/* The line to look at is the late rank's, not that of the ranks that wait. */
static void add_whereabouts(struct group group, const struct process *process, struct finding *finding) {
    const struct site *site = map_get(group.whereabouts, (uintptr_t)process);
    if (!site)
        return;
    finding_title(finding, "%s It %s at %s.", finding->title, process->state == PROCESS_RUNNING ? "is" : "was last",
                  site->label);
    finding->site = site;
}

static bool is_at_same_line(const struct collective *a, const struct collective *b) {
    return a && b && a->site && b->site && a->site->line == b->site->line && !strcmp(a->site->file, b->site->file);
}

static bool has_line(const struct member_log *log, uint64_t first, const struct collective *collective) {
    for (uint64_t number = first; number < log->count; number++)
        if (is_at_same_line(collective_at(log, number), collective))
            return true;
    return false;
}

/*
 * Say one rank calls a barrier at line 5 and then at 9, and the other only at 9. The first two pair up, so the other
 * rank ends well and this one waits at 9. The fault is at 5: the other rank never came there, and its collective of
 * that number is one that this rank made later.
 */
static const struct collective *find_extra(const struct member_log *ahead, const struct member_log *late) {
    uint64_t first = ahead->count > COLLECTIVE_HISTORY ? ahead->count - COLLECTIVE_HISTORY : 0;
    for (uint64_t number = late->count; number-- > first;) {
        const struct collective *own = collective_at(ahead, number);
        if (own && own->site && !own->site->is_installed && !has_line(late, first, own) &&
            has_line(ahead, number + 1, collective_at(late, number)))
            return own;
    }
    return NULL;
}

static bool explain_extra(const struct member_log *ahead, const struct member_log *late, struct finding *finding) {
    const struct collective *extra = ahead ? find_extra(ahead, late) : NULL;
    if (!extra)
        return false;
    char *words = collective_words(extra);
    finding_title(finding, "The job hangs because rank %lld called %s at %s, which rank %lld skipped.",
                  (long long)shown_rank(ahead), words, extra->site->label, (long long)shown_rank(late));
    finding->site = extra->site;
    finding_evidence(finding, "It paired with that rank's next collective, so a later one is left without a partner.");
    finding_advice(finding, "Run that line on every rank. Code that saves or evaluates may have a barrier inside, and "
                            "choose by itself which rank writes.");
    free(words);
    return true;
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
    if (explain_extra(usual, late, finding))
        return DISCORD_CERTAIN;
    char *words = usual ? collective_words(collective_at(usual, fewest)) : string_copy("a collective");
    char *more = behind > 1 ? string_format(" and %zu more", behind - 1) : string_copy("");
    finding_title(finding, "The job waits for rank %lld%s, which never called %s, collective %s of the other ranks.",
                  (long long)shown_rank(late), more, words, unit_count((int64_t)fewest + 1).text);
    add_whereabouts(group, late->process, finding);
    free(words);
    free(more);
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
        if (all->items[i]->rank == rank && map_get(group.whereabouts, (uintptr_t)all->items[i])) {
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

enum discord discord_explain(const struct collectives *collectives, const struct run *run, struct finding *finding) {
    struct member_log **logs = collectives->logs.items;
    enum discord discord = DISCORD_NONE;
    bool has_all_members = run->processes.count == run->all.count && !collectives->lacks_members;
    VECTOR_SORT(collectives->logs, compare_logs);
    for (size_t first = 0, end; !discord && first < collectives->logs.count; first = end) {
        for (end = first; end < collectives->logs.count && logs[end]->group == logs[first]->group;)
            end++;
        discord = explain_group((struct group){logs + first, end - first, &collectives->whereabouts}, has_all_members,
                                finding);
    }
    if (discord)
        finding_advice(finding,
                       "Every rank must make the same collectives in the same order. In the rank that differs, "
                       "look for a wait, a branch, an exception or a shorter data set that the others did not have.");
    return discord;
}
