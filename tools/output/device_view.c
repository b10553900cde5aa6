#include "tools/output/device_view.h"

#include "tools/output/busy_view.h"
#include "tools/output/table.h"
#include "tools/output/units.h"

static struct word capability(const struct device *device) {
    struct word word = {"unknown"};
    if (device->major >= 0 && device->minor >= 0)
        snprintf(word.text, sizeof word.text, "%d.%d", (int)device->major, (int)device->minor);
    return word;
}

void device_write_identity(struct json *json, const struct process *process, const struct device *device) {
    json_optional(json, "device", device->index);
    json_unsigned(json, "pid", process->pid);
    json_optional(json, "rank", process->rank);
    json_string(json, "name", device->name);
    json_string(json, "capability", device->major >= 0 && device->minor >= 0 ? capability(device).text : NULL);
    json_optional(json, "total_bytes", device->memory);
    json_optional(json, "multiprocessors", device->multiprocessors);
    json_string(json, "pci", device->pci);
    json_string(json, "uuid", device->uuid);
}

static void device_write(struct json *json, const struct process *process, const struct device *device) {
    json_open(json, NULL, '{');
    device_write_identity(json, process, device);
    json_integer(json, "peak_bytes", device->usage.peak_bytes);
    json_unsigned(json, "work", device->work);
    busy_write(json, &device->busy);
    json_open(json, "streams", '[');
    for (size_t i = 0; i < device->streams.count; i++) {
        json_open(json, NULL, '{');
        json_pointer(json, "stream", device->streams.items[i].stream);
        json_unsigned(json, "work", device->streams.items[i].work);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
}

void devices_write(struct json *json, const char *key, const struct analysis *analysis) {
    json_open(json, key, '[');
    for (size_t i = 0; i < analysis->processes.count; i++) {
        const struct process_analysis *result = &analysis->processes.items[i];
        for (size_t j = 0; j < result->devices.all.count; j++)
            device_write(json, result->process, result->devices.all.items[j]);
    }
    json_close(json, ']');
}

static void add_row(struct table *table, const struct process_analysis *result, const struct device *device,
                    bool with_process) {
    const struct process *process = result->process;
    table->style = device->is_used ? STYLE_PLAIN : STYLE_DIM;
    table_add(table, with_process && process->rank != NO_RANK ? unit_count(process->rank).text : "");
    if (with_process && process->rank == NO_RANK)
        table_format(table, "%u", process->pid);
    else
        table_add(table, "");
    table_add(table, unit_count(device->index).text);
    table_add(table, or_unknown(device->name));
    table_add(table, unit_bytes(device->memory).text);
    table_format(table, "%s%s", result->devices.memory_is_partial ? "≥ " : "",
                 unit_bytes(device->usage.peak_bytes).text);
    table_add(table, unit_count((int64_t)device->work).text);
    table_add(table, unit_count((int64_t)device->streams.count).text);
    table_add(table, capability(device).text);
    table_add(table, or_unknown(device->pci));
}

void devices_print(const struct terminal *terminal, const struct analysis *analysis, size_t rows) {
    static const struct column columns[] = {
        {"rank", COLUMN_RIGHT},          {"pid", COLUMN_RIGHT},
        {"device", COLUMN_RIGHT},        {"name", COLUMN_CUT_END},
        {"memory", COLUMN_RIGHT},        {"peak", COLUMN_RIGHT},
        {"work", COLUMN_RIGHT},          {"streams", COLUMN_RIGHT | COLUMN_OPTIONAL},
        {"capability", COLUMN_OPTIONAL}, {"PCI id", COLUMN_OPTIONAL},
    };
    struct table table = TABLE(columns);
    size_t processes = 0, count = 0;
    for (size_t i = 0; i < analysis->processes.count; i++)
        processes += analysis->processes.items[i].devices.all.count > 0;
    for (size_t i = 0; i < analysis->processes.count; i++) {
        const struct process_analysis *result = &analysis->processes.items[i];
        for (size_t j = 0; j < result->devices.all.count; j++)
            if ((processes == 1 || result->devices.all.items[j]->is_used) && count++ < rows)
                add_row(&table, result, result->devices.all.items[j], processes > 1);
    }
    if (count)
        terminal_heading(terminal, "Devices");
    table_print(&table, terminal);
    if (count > rows)
        terminal_line(terminal, STYLE_DIM, "… and %zu more", count - rows);
}
