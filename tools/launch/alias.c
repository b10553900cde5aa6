#include "tools/launch/alias.h"

#include "tools/base/alloc.h"
#include "tools/base/map.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

static bool suits_the_loader(const char *path) {
    return *path == '/' && !strpbrk(path, " :$");
}

/* Whoever else could write to the folder could choose what the job loads. */
static bool make_own_folder(const char *folder) {
    struct stat status;
    mkdir(folder, 0755);
    return lstat(folder, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

static bool make_link(const char *link, const char *target) {
    char *found = symlink(target, link) == 0 ? string_copy(target) : realpath(link, NULL);
    bool is_right = found && strcmp(found, target) == 0;
    free(found);
    return is_right;
}

/* The link is to the file's folder, so that what lies beside the file is still found. */
static char *alias_under(const char *place, const char *path) {
    const char *name = strrchr(path, '/');
    char *target = string_format("%.*s", (int)(name - path), path);
    char *folder = string_format("%s/gputrace-links-%u", place, (unsigned)geteuid());
    char *link = string_format("%s/%016" PRIx64, folder, map_key(span_of(target)));
    char *alias = string_format("%s%s", link, name);
    if (!suits_the_loader(alias) || !make_own_folder(folder) || !make_link(link, target)) {
        free(alias);
        alias = NULL;
    }
    free(link);
    free(folder);
    free(target);
    return alias;
}

char *alias_for_loader(const char *path) {
    if (suits_the_loader(path))
        return string_copy(path);
    /* The home folder comes first, because a job's other machines usually share it. */
    char *cache = getenv("HOME") ? string_format("%s/.cache", getenv("HOME")) : NULL, *alias = NULL;
    const char *const places[] = {getenv("XDG_CACHE_HOME"), cache, getenv("TMPDIR"), "/tmp", "/dev/shm"};
    for (size_t i = 0; !alias && i < COUNT_OF(places); i++)
        alias = places[i] && *places[i] ? alias_under(places[i], path) : NULL;
    free(cache);
    return alias;
}
