/* nvJitLink links on the host, and has no operations. */
#include "tools/libraries/module.h"

static const struct status_meaning statuses[] = {
    {"NVJITLINK_ERROR_OUTDATED_LIBRARY|NVJITLINK_ERROR_@(UNRECOGNIZED|UNSUPPORTED)_ARCH", 0, 0,
     "nvJitLink must be at least as new as the code that it links, and as the GPU: `gputrace libs` shows its version."},
    {"NVJITLINK_ERROR_*", 0, 0, "nvJitLinkGetErrorLog gives the linker's messages."},
    {0},
};

const struct library_module module_NVJITLINK = {.statuses = statuses};
