/* NVRTC compiles on the host, and has no operations. */
#include "tools/libraries/module.h"

static const struct status_meaning statuses[] = {
    {"NVRTC_ERROR_COMPILATION", 0, 0,
     "The source did not compile. nvrtcGetProgramLog gives all of the compiler's messages."},
    {"NVRTC_ERROR_INVALID_OPTION", 0, 0,
     "NVRTC does not know an option. Often that is the architecture of a GPU that is newer than NVRTC."},
    {"NVRTC_ERROR_BUILTIN_OPERATION_FAILURE", SYMPTOM_PART_MISSING, 0,
     "NVRTC needs libnvrtc-builtins of its own release: `gputrace libs` lists the attempts to load it."},
    {"NVRTC_ERROR_INVALID_@(INPUT|PROGRAM)", 0, 0, bad_argument_advice},
    {"NVRTC_ERROR_NO_PCH_CREATE_ATTEMPTED", SYMPTOM_HARMLESS, 0, NULL},
    {0},
};

const struct library_module module_NVRTC = {.statuses = statuses};
