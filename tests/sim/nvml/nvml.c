/* NVML: clocks, Xids, and what frameworks ask at their start. Like the real one it stands alone. */
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    UNINITIALIZED = 1,
    INVALID_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    TIMEOUT = 10,
    FULL_CLOCK_MHZ = 1410,
    EVENT_XID = 8,
};

#define INITIALISED() \
    if (!users)       \
    return UNINITIALIZED

struct event {
    uintptr_t device;
    unsigned long long type, data;
    unsigned gpu_instance, compute_instance;
};

struct state {
    unsigned long long reasons;
    unsigned mhz;
};

static _Atomic int users;
static long long start_ms;

static long long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* GPUSIM_THROTTLE is REASONS:MHZ[:AFTER_MS[:PCI_BUS]]. A device's handle is its bus. */
static struct state state_of(uintptr_t device) {
    const char *setting = getenv("GPUSIM_THROTTLE");
    struct state slow = {0};
    unsigned after_ms = 0, bus = device;
    if (setting && sscanf(setting, "%llx:%u:%u:%x", &slow.reasons, &slow.mhz, &after_ms, &bus) >= 2 && bus == device &&
        now_ms() - start_ms >= after_ms)
        return slow;
    return (struct state){0, FULL_CLOCK_MHZ};
}

int nvmlInit_v2(void) {
    if (!users++)
        start_ms = now_ms();
    return 0;
}

int nvmlShutdown(void) {
    INITIALISED();
    users--;
    return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *id, uintptr_t *device) {
    INITIALISED();
    return sscanf(id, "%*x:%lx:", device) == 1 ? 0 : INVALID_ARGUMENT;
}

int nvmlDeviceGetClockInfo(uintptr_t device, int clock, unsigned *mhz) {
    INITIALISED();
    *mhz = state_of(device).mhz;
    return 0;
}

int nvmlDeviceGetMaxClockInfo(uintptr_t device, int clock, unsigned *mhz) {
    INITIALISED();
    *mhz = FULL_CLOCK_MHZ;
    return 0;
}

int nvmlDeviceGetTemperature(uintptr_t device, int sensor, unsigned *celsius) {
    INITIALISED();
    *celsius = state_of(device).reasons & 0x60 ? 90 : 60;
    return 0;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(uintptr_t device, unsigned long long *reasons) {
    INITIALISED();
    *reasons = state_of(device).reasons;
    return 0;
}

int nvmlSystemGetDriverVersion(char *version, unsigned size) {
    INITIALISED();
    snprintf(version, size, "575.57.08");
    return 0;
}

int nvmlSystemGetCudaDriverVersion_v2(int *version) {
    const char *setting = getenv("GPUSIM_DRIVER_VERSION");
    *version = setting ? (int)strtol(setting, NULL, 10) : 12090;
    return 0;
}

/* PCIe 3 with 16 lanes, which is what a copy's 16 GB/s stands for. */
int nvmlDeviceGetCurrPcieLinkGeneration(uintptr_t device, unsigned *generation) {
    INITIALISED();
    *generation = 3;
    return 0;
}

int nvmlDeviceGetCurrPcieLinkWidth(uintptr_t device, unsigned *lanes) {
    INITIALISED();
    *lanes = 16;
    return 0;
}

/* As on a card without NVLink or MIG. */
#define UNSUPPORTED(name)        \
    int name(uintptr_t device) { \
        INITIALISED();           \
        return NOT_SUPPORTED;    \
    }

UNSUPPORTED(nvmlDeviceGetNvLinkState)
UNSUPPORTED(nvmlDeviceGetNvLinkRemoteDeviceType)
UNSUPPORTED(nvmlDeviceGetNvLinkRemotePciInfo_v2)
UNSUPPORTED(nvmlDeviceGetGpuFabricInfoV)
UNSUPPORTED(nvmlDeviceGetFieldValues)
UNSUPPORTED(nvmlDeviceGetMigMode)

/* As in a container, which hides the processes. */
int nvmlDeviceGetComputeRunningProcesses(uintptr_t device, unsigned *count, void *processes) {
    INITIALISED();
    *count = 0;
    return 0;
}

const char *nvmlErrorString(int status) {
    return !status ? "Success" : status == NOT_SUPPORTED ? "Not Supported" : "Unknown Error";
}

int nvmlEventSetCreate(unsigned long long **set) {
    INITIALISED();
    *set = calloc(1, sizeof **set);
    return 0;
}

int nvmlDeviceRegisterEvents(uintptr_t device, unsigned long long types, unsigned long long *set) {
    INITIALISED();
    *set |= types;
    return 0;
}

/* The stand-in driver leaves the Xid in a file. */
int nvmlEventSetWait_v2(const unsigned long long *set, struct event *event, unsigned milliseconds) {
    INITIALISED();
    char path[4096];
    const char *folder = getenv("GPUSIM_REPORT_DIR");
    snprintf(path, sizeof path, "%s/%d.xid", folder ? folder : ".", getpid());
    FILE *file = *set & EVENT_XID ? fopen(path, "r") : NULL;
    *event = (struct event){.type = EVENT_XID};
    const int fields = file ? fscanf(file, "%lu %llu", &event->device, &event->data) : 0;
    if (file)
        fclose(file);
    if (fields == 2)
        return unlink(path);
    usleep(milliseconds * 1000);
    return TIMEOUT;
}
