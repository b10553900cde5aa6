#include "tools/render/alike.h"

#include "tools/base/map.h"
#include "tools/render/units.h"

#include <math.h>

enum {
    MOST_RUNS_OF_RANKS = 5,
    NOTICEABLE_NS = 500 * 1000,
    SPREADS_OF_NOISE = 12, /* about four standard deviations */
};

void alike_add(struct alike *alike, int rank, bool is_alarming) {
    size_t index = alike->members.count;
    *VECTOR_PUSH(alike->members) =
        (struct alike_member){.index = index, .rank = rank, .is_alarming = is_alarming, .facts = is_alarming};
}

static struct alike_member *latest(struct alike *alike) {
    return &alike->members.items[alike->members.count - 1];
}

static uint64_t mix(uint64_t facts, uint64_t more) {
    return map_key((struct span){(const char *)(uint64_t[]){facts, more}, 2 * sizeof more});
}

void alike_add_fact(struct alike *alike, struct span fact) {
    latest(alike)->facts = mix(latest(alike)->facts, map_key(fact));
}

void alike_add_figure(struct alike *alike, enum unit unit, double value) {
    struct alike_member *member = latest(alike);
    member->facts = mix(member->facts, unit); /* so equal facts have the same list of figures */
    *VECTOR_PUSH(member->figures) = (struct alike_figure){unit, value};
}

/* Two devices or processes of one rank stay apart. The second of each rank is compared with the other seconds. */
static void number_within_ranks(struct alike *alike) {
    struct map counts = {0};
    for (size_t i = 0; i < alike->members.count; i++) {
        struct alike_member *member = &alike->members.items[i];
        uint64_t key = mix(member->facts, (uint64_t)member->rank), *count = map_get(&counts, key);
        if (!count)
            map_put(&counts, key, count = allocate(sizeof *count));
        member->facts = mix(member->facts, member->rank < 0 || alike->keeps_apart ? ~i : ++*count);
    }
    map_free(&counts, free);
}

/* One figure, over the members that have the same facts. */
struct norm {
    double median, spread; /* a quarter of them lie within `spread` of the median */
};

static int compare_reals(const void *a, const void *b) {
    return COMPARE(*(const double *)a, *(const double *)b);
}

static struct norm norm_of(const struct alike_member *members, size_t count, size_t figure) {
    VECTOR(double) values = {0};
    for (size_t i = 0; i < count; i++)
        if (members[i].figures.items[figure].value >= 0)
            *VECTOR_PUSH(values) = members[i].figures.items[figure].value;
    if (!values.count)
        return (struct norm){-1, 0};
    VECTOR_SORT(values, compare_reals);
    struct norm norm = {values.items[(values.count - 1) / 2], 0};
    for (size_t i = 0; i < values.count; i++)
        values.items[i] = fabs(values.items[i] - norm.median);
    VECTOR_SORT(values, compare_reals);
    norm.spread = values.items[(values.count - 1) / 4];
    free(values.items);
    return norm;
}

/*
 * How far a figure may be from `usual`. That depends on how well the ranks agree: where 127 made 3,000 collectives,
 * the one with 2,999 is the news, but where each has a count of its own, as in a running job, it is noise.
 */
static double tolerance(enum unit unit, double usual, struct norm norm) {
    double noise = SPREADS_OF_NOISE * norm.spread;
    if (unit == UNIT_COUNT)
        return 0.5 + fmin(noise, usual / 4);
    if (unit == UNIT_BYTES)
        return 0.5 + usual / 20 + fmin(noise, usual / 4);
    return fmax(usual * 0.15, unit == UNIT_DURATION ? NOTICEABLE_NS : 0.05) + fmin(noise, usual);
}

static bool are_near(const struct alike_member *usual, const struct alike_member *other, const struct norm *norms) {
    for (size_t i = 0; i < usual->figures.count; i++) {
        struct alike_figure a = usual->figures.items[i], b = other->figures.items[i];
        if (a.value >= 0 && b.value >= 0 && fabs(a.value - b.value) > tolerance(a.unit, a.value, norms[i]))
            return false;
    }
    return true;
}

static double distance_of(struct alike_figure figure, struct norm norm) {
    if (norm.median < 0)
        return 0;
    /* A member that lacks a figure stands for a group only if no other can. */
    if (figure.value < 0)
        return 1;
    double difference = fabs(figure.value - norm.median),
           distance = difference / tolerance(figure.unit, norm.median, norm);
    /* A few calls more are odder than a time that is just too far, but not than a step that takes twice as long. */
    return figure.unit == UNIT_COUNT ? fmin(distance, 4 + 10 * difference / (norm.median + 1)) : distance;
}

static int compare_members(const void *left, const void *right) {
    const struct alike_member *a = left, *b = right;
    if (a->facts != b->facts)
        return COMPARE(a->facts, b->facts);
    return a->distance != b->distance ? COMPARE(a->distance, b->distance) : COMPARE(a->index, b->index);
}

/* From the most usual member outwards, each joins the first group whose founder is near, or founds one. */
static void group_by_figures(struct alike *alike, struct alike_member *members, size_t count) {
    struct norm *norms = allocate((members->figures.count + 1) * sizeof *norms);
    size_t first = alike->groups.count;
    for (size_t i = 0; i < members->figures.count; i++)
        norms[i] = norm_of(members, count, i);
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < members->figures.count; j++)
            members[i].distance = fmax(members[i].distance, distance_of(members[i].figures.items[j], norms[j]));
    qsort(members, count, sizeof *members, compare_members);
    for (size_t i = 0; i < count; i++) {
        size_t at = first;
        while (at < alike->groups.count && !are_near(alike->groups.items[at].shown, &members[i], norms))
            at++;
        if (at == alike->groups.count)
            VECTOR_PUSH(alike->groups)->shown = &members[i];
        *VECTOR_PUSH(alike->groups.items[at].members) = &members[i];
    }
    free(norms);
}

static int compare_ranks(const void *a, const void *b) {
    return COMPARE((*(const struct alike_member *const *)a)->rank, (*(const struct alike_member *const *)b)->rank);
}

static int compare_groups(const void *left, const void *right) {
    const struct alike_group *a = left, *b = right;
    if ((a->oddness > 0) != (b->oddness > 0))
        return a->oddness > 0 ? -1 : 1;
    if (a->oddness > 0 && a->shown->is_alarming != b->shown->is_alarming)
        return a->shown->is_alarming ? -1 : 1;
    return a->oddness != b->oddness ? COMPARE(b->oddness, a->oddness)
                                    : COMPARE(a->members.items[0]->index, b->members.items[0]->index);
}

/* Gives the member that is shown for the largest group. Other facts than that one's are odder than any figure. */
static const struct alike_member *put_odd_first(struct alike *alike) {
    const struct alike_group *largest = alike->groups.items;
    for (size_t i = 0; i < alike->groups.count; i++) {
        VECTOR_SORT(alike->groups.items[i].members, compare_ranks);
        largest = alike->groups.items[i].members.count > largest->members.count ? &alike->groups.items[i] : largest;
    }
    const struct alike_member *usual = largest->shown;
    for (size_t i = 0; i < alike->groups.count && !alike->keeps_apart; i++) {
        struct alike_group *group = &alike->groups.items[i];
        bool is_few = group->members.count * 2 <= largest->members.count;
        if (group->shown->rank >= 0 && (is_few || (group->shown->is_alarming && largest->members.count == 1)))
            group->oddness = group->shown->facts != usual->facts ? INFINITY : 1 + group->shown->distance;
    }
    VECTOR_SORT(alike->groups, compare_groups);
    return usual;
}

static void keep_in_room(struct alike *alike, size_t room, const struct alike_member *usual) {
    size_t kept = 0, others = alike->groups.count < alike->members.count && room > 1 ? room - 1 : room;
    bool keeps_usual = others < room;
    for (size_t i = 0; i < alike->groups.count; i++) {
        struct alike_group group = alike->groups.items[i];
        bool is_exempt = keeps_usual && group.shown == usual;
        if (is_exempt || others) {
            others -= !is_exempt;
            alike->groups.items[kept++] = group;
        } else {
            for (size_t j = 0; j < group.members.count; j++)
                *VECTOR_PUSH(alike->rest.members) = group.members.items[j];
            free(group.members.items);
        }
    }
    alike->groups.count = kept;
    VECTOR_SORT(alike->rest.members, compare_ranks);
}

void alike_finish(struct alike *alike, size_t room) {
    if (!alike->members.count)
        return;
    number_within_ranks(alike);
    VECTOR_SORT(alike->members, compare_members);
    struct alike_member *members = alike->members.items;
    for (size_t first = 0, end = 0; first < alike->members.count; first = end) {
        while (end < alike->members.count && members[end].facts == members[first].facts)
            end++;
        group_by_figures(alike, members + first, end - first);
    }
    keep_in_room(alike, room, put_odd_first(alike));
}

void alike_free(struct alike *alike) {
    for (size_t i = 0; i < alike->members.count; i++)
        free(alike->members.items[i].figures.items);
    for (size_t i = 0; i < alike->groups.count; i++)
        free(alike->groups.items[i].members.items);
    free(alike->members.items);
    free(alike->groups.items);
    free(alike->rest.members.items);
}

void alike_add_ranks(struct text *text, const struct alike_group *group) {
    const struct alike_member *const *members = group->members.items;
    for (size_t first = 0, last, runs = 0; first < group->members.count; first = last + 1) {
        if (runs++ == MOST_RUNS_OF_RANKS) {
            text_format(text, ",… (%zu)", group->members.count);
            return;
        }
        for (last = first; last + 1 < group->members.count && members[last + 1]->rank - 1 <= members[last]->rank;)
            last++;
        text_format(text, "%s%d", first ? "," : "", members[first]->rank);
        if (members[last]->rank > members[first]->rank)
            text_format(text, "-%d", members[last]->rank);
    }
}

void alike_add_lead(struct text *text, const struct alike_group *group) {
    if (group->members.count < 2)
        return;
    text_add(text, "Ranks ");
    alike_add_ranks(text, group);
    text_add(text, " are alike: ");
}

void alike_add_rest(struct text *text, const struct alike *alike) {
    const struct alike_group *rest = &alike->rest;
    text_format(text, "… and %s more", unit_count((int64_t)rest->members.count).text);
    if (rest->members.items[0]->rank >= 0) {
        text_format(text, ": rank%s ", plural(rest->members.count));
        alike_add_ranks(text, rest);
    }
}

void alike_print_rest(const struct terminal *terminal, const struct alike *alike) {
    struct text text = {0};
    if (!alike->rest.members.count)
        return;
    alike_add_rest(&text, alike);
    terminal_line(terminal, STYLE_DIM, "%s", text_string(&text));
    text_free(&text);
}
