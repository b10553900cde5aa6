/* LD_PRELOAD splits at spaces and colons, and has no quoting, so a shim under such a path goes by another. */
#pragma once

/* The path itself, or one through a link that stays for later runs. NULL if none can be made. The caller frees it. */
char *alias_for_loader(const char *path);
