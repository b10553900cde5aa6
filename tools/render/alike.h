/*
 * Sorts what the ranks of a job have to show into groups that are alike, so that text shows each group once and the
 * odd ones first. A view adds each row or block with alike_add, describes it with facts and figures, and then prints
 * one member of each group.
 */
#pragma once

#include "tools/render/table.h"

struct alike_figure {
    enum unit unit;
    double value; /* negative when unknown, which is like anything */
};

struct alike_member {
    size_t index; /* in the order of adding */
    int rank;     /* negative for a process without one, which is like no other */
    bool is_alarming;
    uint64_t facts;
    VECTOR(struct alike_figure) figures;
    double distance; /* from the usual member with its facts, where 1 is the limit of being alike */
};

struct alike_group {
    VECTOR(const struct alike_member *) members; /* by rank */
    const struct alike_member *shown;            /* the most usual of them */
    double oddness;                              /* 0 unless another group is twice as large */
};

/* All zeros is an empty one. */
struct alike {
    bool keeps_apart; /* each member is a group, in the order of adding */
    VECTOR(struct alike_member) members;
    VECTOR(struct alike_group) groups;
    struct alike_group rest; /* the members whose groups found no room. None of them is shown */
};

void alike_add(struct alike *alike, int rank, bool is_alarming);

/* These describe the latest member. Facts must be equal, and figures near. */
void alike_add_fact(struct alike *alike, struct span fact);
void alike_add_figure(struct alike *alike, enum unit unit, double value);

/* Makes the groups. At most `room` of them stay: the oddest, and the largest. */
void alike_finish(struct alike *alike, size_t room);
void alike_free(struct alike *alike);

/* "0-4,6-127", as --rank takes it. A long list ends in "…" and their number. */
void alike_add_ranks(struct text *text, const struct alike_group *group);

/* "Ranks 0-127 are alike: ", to go before a sentence about the one that is shown. Nothing for a group of one. */
void alike_add_lead(struct text *text, const struct alike_group *group);

/* "… and 3 more: ranks 5,8-9". There must be a rest. */
void alike_add_rest(struct text *text, const struct alike *alike);
void alike_print_rest(const struct terminal *terminal, const struct alike *alike); /* if there is one */
