/* The devices of GPUSIM_DEVICES, as CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER present them. */
#include "cuda/driver.h"

struct device devices[MAX_DEVICES];
int device_count;

static struct device parse_device(const struct sim_item *item, int position) {
    struct device device = {.major = 8, .memory = 40ULL << 30, .pci_bus = position + 1};
    snprintf(device.name, sizeof device.name, "%s", item->fields[0]);
    if (*item->fields[1]) {
        char *dot;
        device.major = (int)strtol(item->fields[1], &dot, 10);
        device.minor = *dot ? (int)strtol(dot + 1, NULL, 10) : 0;
    }
    if (*item->fields[2])
        device.memory = sim_quantity(item->fields[2]);
    if (*item->fields[3])
        device.pci_bus = (int)strtol(item->fields[3], NULL, 16);
    if (*item->fields[4])
        device.held_by_others = sim_quantity(item->fields[4]);
    return device;
}

static int by_bus(const void *a, const void *b) {
    return ((const struct device *)a)->pci_bus - ((const struct device *)b)->pci_bus;
}

void devices_discover(void) {
    static struct device installed[MAX_DEVICES];
    int count = 0;
    struct sim_item item;
    const char *list = getenv("GPUSIM_DEVICES");
    for (list = list ? list : "Simulated A100"; count < MAX_DEVICES && sim_next_item(&list, &item); count++)
        installed[count] = parse_device(&item, count);

    const char *order = getenv("CUDA_DEVICE_ORDER");
    if (order && strcmp(order, "PCI_BUS_ID") == 0)
        qsort(installed, count, sizeof *installed, by_bus);

    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    device_count = visible ? 0 : count;
    memcpy(devices, installed, sizeof devices);
    while (device_count < MAX_DEVICES && sim_next_item(&visible, &item)) {
        char *end;
        const long index = strtol(item.fields[0], &end, 10);
        if (end == item.fields[0] || index < 0 || index >= count)
            break; /* An invalid entry hides all that follow it. */
        devices[device_count++] = installed[index];
    }
}

CUresult device_check(CUdevice device) {
    return device >= 0 && device < device_count ? CUDA_SUCCESS : fail(CUDA_ERROR_INVALID_DEVICE, NULL);
}

CUresult cuDeviceGetCount(int *count) {
    DRIVER_CALL();
    *count = device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    DRIVER_CALL();
    TRY(device_check(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    DRIVER_CALL();
    TRY(device_check(device));
    snprintf(name, length, "%s", devices[device].name);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    DRIVER_CALL();
    TRY(device_check(device));
    *bytes = devices[device].memory;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int length, CUdevice device) {
    DRIVER_CALL();
    TRY(device_check(device));
    snprintf(id, length, "0000:%02X:00.0", devices[device].pci_bus);
    return CUDA_SUCCESS;
}

static CUresult get_uuid(CUuuid *uuid, CUdevice device) {
    TRY(device_check(device));
    memset(uuid, devices[device].pci_bus, sizeof *uuid);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    DRIVER_CALL();
    return get_uuid(uuid, device);
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    DRIVER_CALL();
    return get_uuid(uuid, device);
}

CUresult cuDeviceCanAccessPeer(int *can_access, CUdevice device, CUdevice peer) {
    DRIVER_CALL();
    TRY(device_check(device));
    TRY(device_check(peer));
    *can_access = device != peer;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    DRIVER_CALL();
    TRY(device_check(device));
    REQUIRE(attribute > 0 && (int)attribute < attribute_limit);
    const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = devices[device].major,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = devices[device].minor,
        [CU_DEVICE_ATTRIBUTE_PCI_BUS_ID] = devices[device].pci_bus,
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 108,
        [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = 2048,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR] = 32,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X] = 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y] = 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z] = 64,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X] = INT32_MAX,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y] = 65535,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z] = 65535,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK] = 48 << 10,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = 163 << 10,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] = 164 << 10,
        [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK] = 65536,
        [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR] = 65536,
        [CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE] = 40 << 20,
        [CU_DEVICE_ATTRIBUTE_CLOCK_RATE] = 1410000,
        [CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE] = 1215000,
        [CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH] = 5120,
        [CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING] = 1,
        [CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS] = (int)sim_setting("GPUSIM_PAGEABLE_ACCESS", 0),
        [CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED] = 1,
    };
    *value = attribute < COUNT_OF(values) ? values[attribute] : 0;
    return CUDA_SUCCESS;
}
