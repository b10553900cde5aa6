/* Reads the evidence about libraries that did or did not load. */
#pragma once

#include "tools/diagnose/inquiry.h"

/* The file at fault in a failed load: the one that was asked for, or a dependency of it. */
const char *load_wanted(const struct library *failed);

/* Whether the program got that library after all, so that the failure was only a try at one of its names. */
bool load_was_answered(const struct inquiry *inquiry, const struct library *failed);

/* Whether the loader found the file, and then lacked a symbol or a symbol version for it. */
bool load_lacked_symbol(const struct library *failed);

/* How much a failed load mattered, by what the process did next. */
enum severity load_severity(const struct inquiry *inquiry, const struct library *failed);

/* The path of the first copy in this state, or NULL. */
const char *load_copy(const struct library *failed, const char *state);

/* Adds who asked for it, and the loader's message. */
void load_describe_request(struct finding *finding, const struct library *failed);
void load_describe_search(struct finding *finding, const struct library *failed);

/* Completes "It was found …" for a library that was loaded. Held. */
const char *library_route(struct inquiry *inquiry, const struct library *library);
