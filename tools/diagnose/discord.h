/* Compares the collectives that the ranks of each communicator made, to find the rank that the others wait for. */
#pragma once

#include "tools/diagnose/collectives.h"

enum discord {
    DISCORD_NONE,
    DISCORD_BEHIND,  /* a rank has made fewer, which is also how a healthy job looks at any moment */
    DISCORD_CERTAIN, /* a rank made another collective, or ended without making it */
};

/* If the ranks disagree, gives the finding its title, evidence and fix. `late` gets a rank that is only behind. */
enum discord discord_explain(const struct collectives *collectives, const struct run *run, struct finding *finding,
                             const struct process **late);
