/* What the shim found wrong with the pointers that a suspected kernel was given. */
#pragma once

#include "tools/diagnose/pending.h"

/* From the least telling to the most. */
enum doubt {
    DOUBT_NONE,
    DOUBT_CACHED, /* its tensor had been freed, but the framework's pool still had the memory */
    DOUBT_PEER,   /* all the kernel's memory is on another device, which it can reach */
    DOUBT_MISALIGNED,
    DOUBT_HOST,
    DOUBT_FREED,
    DOUBT_FOREIGN,
};

struct bad_pointer {
    enum doubt doubt;
    const struct note *note; /* NULL without a doubt */
};

/* A process's notes about pointers. */
struct pointer_notes {
    const struct note *items[512];
    size_t count;
};

void pointer_notes_find(struct pointer_notes *notes, const struct catalog *catalog);

/* The one that best explains a fault with this status of the driver's. */
struct bad_pointer bad_pointer_of(const struct inquiry *inquiry, const struct pointer_notes *notes,
                                  const struct launches *launches, int status);

/* Whether that alone can have caused the fault. A word in a struct may be one that the kernel never uses. */
bool bad_pointer_is_telling(struct bad_pointer pointer);

/* Such as "its argument 2 is host memory". It is held. */
const char *bad_pointer_gist(struct inquiry *inquiry, struct bad_pointer pointer);

/* Adds the kernel's bad pointers as items of a list. */
void bad_pointers_list(struct inquiry *inquiry, struct finding *finding, const struct launches *launches, int status);

/* The general advice for a misaligned address is that of its status. */
void bad_pointer_advise(struct inquiry *inquiry, struct finding *finding, struct bad_pointer pointer);
