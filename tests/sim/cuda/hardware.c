/* How closely the devices follow real ones: the depth of a queue, and what calls cost. */
#include "cuda/driver.h"

struct hardware hardware;

/* Medians over 22 public recordings of real GPUs, all taken under a profiler. */
static const struct costs REAL_COSTS = {.launch = 5800, .record = 2000, .latency = 9600, .gap = 1000};

static void set_cost(struct costs *costs, const struct sim_item *item) {
    const char *name = item->fields[0];
    uint64_t *cost = strcmp(name, "launch") == 0    ? &costs->launch
                     : strcmp(name, "record") == 0  ? &costs->record
                     : strcmp(name, "latency") == 0 ? &costs->latency
                     : strcmp(name, "gap") == 0     ? &costs->gap
                                                    : NULL;
    if (cost) {
        *cost = sim_quantity(item->fields[1]);
    } else if (strcmp(name, "real") == 0) {
        *costs = REAL_COSTS;
    } else {
        fprintf(stderr, "gpusim: \"%s\" in GPUSIM_COSTS is not a cost\n", name);
        abort();
    }
}

void hardware_configure(void) {
    hardware.queue_depth = sim_setting("GPUSIM_QUEUE", 1024);
    struct sim_item item;
    for (const char *list = getenv("GPUSIM_COSTS"); sim_next_item(&list, &item);)
        set_cost(&hardware.costs, &item);
    hardware.delivery = hardware.costs.latency - MIN(hardware.costs.latency, hardware.costs.launch);
}
