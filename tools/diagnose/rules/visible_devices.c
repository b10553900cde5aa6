/* device-order and visible-devices-late: CUDA_VISIBLE_DEVICES did not do what its user meant. */
#include "tools/diagnose/rule.h"
#include "tools/diagnose/shell.h"

#include <strings.h>

#define VARIABLE "CUDA_VISIBLE_DEVICES"

enum {
    MAX_CARDS = 64
};

/* A change that is meant for a child is no mistake. */
struct change {
    struct finding *finding;
    char *value;
};

struct run_state {
    VECTOR(struct change) changes;
};

/* The numbers of the list, or 0 of them if it has anything else. */
static size_t parse_numbers(const char *list, int64_t *numbers) {
    size_t count = 0;
    if (!list || list[strspn(list, "0123456789, ")])
        return 0;
    for (struct span rest = span_of(list); rest.length && count < MAX_CARDS;) {
        struct span entry = span_cut(&rest, ',');
        while (span_starts(entry, " "))
            span_cut(&entry, ' ');
        numbers[count++] = span_number(entry);
    }
    return count;
}

/* "0000:3B:00.0", with or without more digits of domain. */
static int64_t bus_order(const char *address) {
    int64_t order = 0;
    for (int part = 0; part < 3; part++) {
        char *end;
        order = order << 16 | (int64_t)(strtoul(address, &end, 16) & 0x7fff);
        address = end + (*end != '\0');
    }
    return order;
}

/* "PCI_ID NAME" of the card that nvidia-smi gives this number, or NULL. */
static const char *card_numbered(const struct note *identity, int64_t number) {
    size_t seen = 0;
    for (const char *card = NULL; (card = note_next(identity, FIELD(process, host_gpu), card)) && seen++ < MAX_CARDS;) {
        int64_t before = 0;
        for (const char *other = NULL; (other = note_next(identity, FIELD(process, host_gpu), other));)
            before += bus_order(other) < bus_order(card);
        if (before == number)
            return card;
    }
    return NULL;
}

/* Without the machine's list, two visible cards still show it when their numbers and their addresses disagree. */
static const char *card_meant(struct inquiry *inquiry, const struct device *got, const int64_t *numbers, size_t count) {
    const char *card = card_numbered(inquiry->process->identity, numbers[got->index]);
    if (card) {
        const char *name = strchr(card, ' ');
        return name && bus_order(card) != bus_order(got->pci) && strcasecmp(name + 1, got->name) != 0 ? name + 1 : NULL;
    }
    for (size_t i = 0; i < count; i++) {
        const struct device *other = inquiry_device(inquiry, (int)i);
        if (other && other->pci && other->name && strcmp(other->name, got->name) != 0 &&
            COMPARE(numbers[i], numbers[got->index]) * COMPARE(bus_order(other->pci), bus_order(got->pci)) < 0)
            return other->name;
    }
    return NULL;
}

static void examine_order(struct inquiry *inquiry) {
    const char *list = inquiry_variable(inquiry, VARIABLE), *order = inquiry_variable(inquiry, "CUDA_DEVICE_ORDER");
    int64_t numbers[MAX_CARDS];
    size_t count = order && strcmp(order, "PCI_BUS_ID") == 0 ? 0 : parse_numbers(list, numbers);
    for (size_t i = 0; i < count; i++) {
        const struct device *got = inquiry_device(inquiry, (int)i);
        const char *meant =
            got && got->is_used && got->pci && got->name ? card_meant(inquiry, got, numbers, count) : NULL;
        if (!meant)
            continue;
        struct finding *finding = inquiry_report(inquiry, FINDING_DEVICE_ORDER, SEVERITY_WARNING);
        finding_title(finding, "Number %d in " VARIABLE " picked the %s, while nvidia-smi's numbering suggests the %s.",
                      (int)numbers[i], got->name, meant);
        finding_evidence(finding, VARIABLE " is \"%s\", and CUDA_DEVICE_ORDER is not PCI_BUS_ID.", list);
        finding_evidence(finding, "Device %zu is the %s at PCI address %s.", i, got->name, got->pci);
        finding_evidence(finding, "CUDA numbers the fastest card first, and nvidia-smi by PCI address.");
        finding_advice(finding, "Have CUDA number the cards as nvidia-smi does:");
        finding_command(finding, "export CUDA_DEVICE_ORDER=PCI_BUS_ID");
        return;
    }
}

static const char *value_name_of(struct inquiry *inquiry, const char *value) {
    return value ? inquiry_hold(inquiry, string_format("\"%s\"", value)) : "unset";
}

static void examine_change(struct inquiry *inquiry, struct run_state *run) {
    const struct note *note, *last = NULL;
    for (size_t at = 0; (note = catalog_next(&inquiry->process->catalog, NOTE(environment), &at));)
        if (strcmp(or_unknown(note_text(note, FIELD(environment, name))), VARIABLE) == 0)
            last = note;
    const char *before = inquiry_variable(inquiry, VARIABLE), *after = note_text(last, FIELD(environment, value));
    if (!last || (before && after ? strcmp(before, after) == 0 : before == after) ||
        note_number(inquiry->process->identity, FIELD(process, parent_initialised), 0))
        return;
    int64_t time_ns = process_time(inquiry->process, last->ticks);
    struct finding *finding = inquiry_report(inquiry, FINDING_VISIBLE_DEVICES_LATE,
                                             inquiry->last_call_ns > time_ns ? SEVERITY_WARNING : SEVERITY_NOTE);
    finding->time_ns = time_ns;
    finding_title(finding, VARIABLE " became %s after CUDA was initialised, so the change was ignored.",
                  value_name_of(inquiry, after));
    finding_evidence(finding, "It was %s when CUDA read it, and changed at %.3f s.", value_name_of(inquiry, before),
                     (double)time_ns / 1e9);
    const struct devices *devices = &inquiry->pass->result->devices;
    for (size_t i = 0; i < devices->all.count; i++)
        if (devices->all.items[i]->work)
            finding_evidence(finding, "The work went to %s.",
                             inquiry_device_name(inquiry, devices->all.items[i]->index));
    finding_advice(finding, "Set it before the framework is imported, or before the program starts:");
    if (after)
        finding_command(finding, "export " VARIABLE "=%s", shell_word(inquiry, after));
    else
        finding_command(finding, "unset " VARIABLE);
    *VECTOR_PUSH(run->changes) = (struct change){finding, after ? string_copy(after) : NULL};
}

static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    (void)state;
    examine_order(inquiry);
    examine_change(inquiry, run_state);
}

static void conclude_run(void *run_state, const struct analysis *analysis, struct findings *findings) {
    struct run_state *run = run_state;
    (void)findings;
    for (size_t i = 0; i < run->changes.count; i++) {
        const struct change *change = &run->changes.items[i];
        for (size_t j = 0; change->value && j < analysis->run->all.count; j++) {
            const struct process *child = analysis->run->all.items[j];
            const char *value = note_variable(child->identity, VARIABLE);
            change->finding->is_withdrawn |=
                note_number(child->identity, FIELD(process, ppid), -1) == change->finding->process->pid &&
                !note_number(child->identity, FIELD(process, forked), 0) && value && strcmp(value, change->value) == 0;
        }
        free(change->value);
    }
    free(run->changes.items);
}

const struct rule visible_devices_rule = {
    .run_state_size = sizeof(struct run_state), .conclude = conclude, .conclude_run = conclude_run};
