/* A file that appears whole or not at all. There is one at a time. Each function exits with a line if it fails. */
#pragma once

#include <stdio.h>

/* The name of an empty file to write instead of `path`, which must not be a pipe or a device. */
const char *output_begin(const char *path);
const char *output_begin_trace(const char *path); /* only this one may replace a trace */
void output_commit(void);

/* The same as a stream. A pipe, a device and "-" for standard output are written directly. */
FILE *output_open(const char *path);
void output_write(FILE *file, const void *bytes, size_t size);
void output_close(FILE *file);
