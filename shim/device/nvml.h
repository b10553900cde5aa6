/* NVML, for one thread of the shim's. It counts its users, so the program may start and stop it as it likes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    NVML_CLOCK_SM = 1,
    NVML_TEMPERATURE_GPU = 0,
    NVML_EVENT_XID = 8,
    NVML_SLOW_IDLE = 0x1,
    NVML_SLOW_POWER_CAP = 0x4,
    NVML_SLOW_HARDWARE = 0x8,
    NVML_SLOW_HEAT = 0x20 | 0x40,
    NVML_SLOW_POWER_BRAKE = 0x80,
};

struct nvml_event {
    void *device;
    uint64_t type, data;
    unsigned gpu_instance, compute_instance;
};

/* clang-format off */
#define FOR_EACH_NVML_FUNCTION(X) \
    X(Init_v2, void) \
    X(DeviceGetHandleByPciBusId_v2, const char *id, void **device) \
    X(DeviceGetClockInfo, void *device, int clock, unsigned *mhz) \
    X(DeviceGetMaxClockInfo, void *device, int clock, unsigned *mhz) \
    X(DeviceGetTemperature, void *device, int sensor, unsigned *celsius) \
    X(DeviceGetCurrentClocksThrottleReasons, void *device, uint64_t *reasons) \
    X(EventSetCreate, void **set) \
    X(DeviceRegisterEvents, void *device, uint64_t types, void *set) \
    X(EventSetWait_v2, void *set, struct nvml_event *event, unsigned milliseconds)

#define NVML_POINTER(name, ...) int (*name)(__VA_ARGS__);
extern struct nvml { FOR_EACH_NVML_FUNCTION(NVML_POINTER) } nvml;
/* clang-format on */

#define NVML(name, ...) (nvml.name && nvml.name(__VA_ARGS__) == 0)

/* Loads and initialises it. */
bool nvml_open(void);
