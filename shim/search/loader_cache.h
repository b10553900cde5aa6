/* The loader's cache of libraries, and the folders that ldconfig makes it from. */
#pragma once

#include "shim/base/files.h"

#define LOADER_CACHE "/etc/ld.so.cache"

/* Visits the path of each entry whose name fits the glob. Returns false if a visit stopped it. */
bool loader_cache_matching(const char *glob, path_visitor *visit, void *context);

void loader_cache_configured_folders(path_visitor *visit, void *context);
