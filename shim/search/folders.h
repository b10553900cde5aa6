/* Where the loader looks for a library on behalf of one object. */
#pragma once

#include "shim/store/note.h"

#include <link.h>

/* Terminated entries of the form "SOURCE FOLDER", in the loader's order. */
struct folders {
    struct text entries;
};

/* For a loaded object, from the loader itself. */
struct folders folders_from_loader(int (*ask)(void *, int, void *), struct link_map *object, bool has_runpath);

/* For a file that is not loaded, whose user searches `inherited`. Either may be NULL. */
struct folders folders_for_file(const char *path, const struct folders *inherited);

void folders_close(struct folders *folders);

/* Whether the loader would find a usable file. If so, and `path` is not NULL, it is added to that. */
bool folders_find(const struct folders *folders, const char *name, struct text *path);

/* The source of the first entry that leads to a file in this folder, or an empty span. */
struct span folders_source_of(const struct folders *folders, const char *path);

void folders_describe(const struct folders *folders, struct note *note);

/* Takes the next entry off `rest`, and returns its folder. */
const char *folders_next(struct span *rest, struct span *source);
