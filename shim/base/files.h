/* File access by bare system calls: those of libc are cancellation points, allocate, or may be interposed. */
#pragma once

#include "shim/base/text.h"

#include <sys/stat.h>

enum {
    PATH_CAPACITY = 8192
};

int file_open(const char *path, int flags);
void file_close(int descriptor);
bool file_status(int descriptor, struct stat *status);
bool path_status(const char *path, struct stat *status, int flags);

/* A lock that belongs to the open file, not to the process. */
bool file_lock_byte(int descriptor, uint64_t position);
bool file_byte_is_locked(int descriptor, uint64_t position);

/* Adds a small file's content to the text. */
bool file_read(const char *path, struct text *text);
/* The same from an open file's start, by one read. */
bool file_read_again(int descriptor, struct text *text);
bool link_read(const char *path, struct text *text);

/* Adds the path without links or `..`, or as it is if that cannot be found out. */
void path_resolve(const char *path, struct text *text);
struct span path_folder(const char *path);

/* The number after `key` at the start of a line of the file, or -1. */
int64_t file_number(const char *path, const char *key);

/* Visits each existing path that fits a pattern with globs in its components. A visit returns false to stop. */
typedef bool path_visitor(const char *path, void *context);
bool paths_matching(const char *pattern, path_visitor *visit, void *context);
