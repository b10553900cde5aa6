/* Follows DT_NEEDED through files on disk, since the loader's error names only the file that it missed. */
#pragma once

#include "shim/search/folders.h"

/* Each replaces `folders`, those of whoever asked for `file`, by those of the file that it reports on. */

/* Finds the file, `file` or one of its dependencies, that needs `missing`. */
bool dependencies_find_user(const char *file, const char *missing, struct folders *folders, struct text *needed_by);

/* Finds the first dependency that the loader would not. `is_loaded` may be NULL. */
bool dependencies_find_missing(const char *file, bool (*is_loaded)(const char *name), struct folders *folders,
                               struct text *missing, struct text *needed_by);

/* Adds the terminated names of the GPU libraries that the file needs directly. */
void dependencies_list_gpu(const char *file, struct folders *folders, struct text *names);
