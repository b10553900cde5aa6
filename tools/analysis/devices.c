#include "tools/analysis/devices.h"

#include "tools/trace/limits.h"

enum {
    MAX_STREAMS = 256
};

struct device *devices_get(struct devices *devices, int index) {
    if ((size_t)index < devices->all.count && devices->all.items[index]->index == index)
        return devices->all.items[index];
    index = index >= 0 && index < LIMIT_DEVICES ? index : -1;
    size_t at = 0;
    while (at < devices->all.count && devices->all.items[at]->index < index)
        at++;
    if (at < devices->all.count && devices->all.items[at]->index == index)
        return devices->all.items[at];
    (void)VECTOR_PUSH(devices->all);
    for (size_t i = devices->all.count - 1; i > at; i--)
        devices->all.items[i] = devices->all.items[i - 1];
    struct device *device = devices->all.items[at] = allocate(sizeof *device);
    device->index = index;
    device->major = device->minor = device->memory = device->multiprocessors = -1;
    return device;
}

static void take_text(char **field, const struct note *note, const struct text_field *key) {
    free(*field);
    *field = note_text(note, key) ? string_format("%.256s", note_text(note, key)) : NULL;
}

void devices_init(struct devices *devices, const struct catalog *catalog) {
    const struct note *note;
    *devices = (struct devices){0};
    for (size_t at = 0; (note = catalog_next(catalog, NOTE(device), &at));) {
        struct device *device = devices_get(devices, (int)note_number(note, FIELD(device, index), -1));
        take_text(&device->name, note, FIELD(device, name));
        take_text(&device->pci, note, FIELD(device, pci));
        take_text(&device->uuid, note, FIELD(device, uuid));
        device->major = note_number(note, FIELD(device, major), -1);
        device->minor = note_number(note, FIELD(device, minor), -1);
        device->memory = note_number(note, FIELD(device, memory), -1);
        device->multiprocessors = note_number(note, FIELD(device, multiprocessors), -1);
    }
}

struct device *devices_count_work(struct devices *devices, struct place place, uint64_t count) {
    struct device *device = devices_get(devices, place.device);
    size_t at = 0;
    device->is_used = true;
    device->work += count;
    while (at < device->streams.count && device->streams.items[at].stream != place.stream)
        at++;
    if (!place.has_stream || at == MAX_STREAMS)
        return device;
    if (at == device->streams.count)
        VECTOR_PUSH(device->streams)->stream = place.stream;
    device->streams.items[at].work += count;
    return device;
}

void devices_add_work(struct devices *devices, const struct call *call, struct place place) {
    struct device *device = devices_count_work(devices, place, 1);
    if (device->work == 1)
        device->first_work_ns = call->start_ns;
    device->last_work_ns = call->start_ns;
}

void devices_free(struct devices *devices) {
    for (size_t i = 0; i < devices->all.count; i++) {
        struct device *device = devices->all.items[i];
        usage_free(&device->usage);
        tensors_free(device->tensors);
        free(device->holders.all.items);
        free(device->name);
        free(device->pci);
        free(device->uuid);
        free(device->streams.items);
        free(device->failures.items);
        free(device);
    }
    usage_free(&devices->pinned);
    free(devices->all.items);
}
