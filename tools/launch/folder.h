/* Whether the shim can write its traces where it is told to. */
#pragma once

/* The errno that keeps a trace from being started in this folder, which need not exist yet, or 0. Leaves nothing. */
int folder_probe(const char *folder);
