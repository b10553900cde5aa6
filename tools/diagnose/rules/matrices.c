/* no-tensor-cores and misaligned-shape: costly matrix products that miss the card's fastest units. */
#include "tools/diagnose/rule.h"
#include "tools/diagnose/speed.h"

#include <stdio.h>

enum {
    FIRST_WITH_TENSOR_CORES = 7,
    FIRST_WITH_TF32 = 8,
    SMALLEST_SIZE = 64,
    PERCENT_IN_FP32 = 30,
    PERCENT_MISALIGNED = 15,
    PERCENT_BUSY = 40,
};

static const double fewest_flops = 1e8;

/* Operations are added up over the run, so its processes are judged together. */
struct run_state {
    const struct process *process; /* the first whose device sets its pace */
    const char *tf32_advice;
    char card[80];
    int64_t oldest_major;
    bool is_tf32_forbidden;
    int64_t workers, working_ns;
};

struct suspect_ops {
    int64_t device_ns;
    const struct op *costliest;
    struct site_tally sites;
};

static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    struct run_state *run = run_state;
    const struct devices *devices = &inquiry->pass->result->devices;
    const int64_t *typical = inquiry->pass->result->steps.typical.figures;
    (void)state;
    run->workers += inquiry_did_work(inquiry);
    for (size_t i = 0; i < devices->all.count; i++) {
        const struct device *device = devices->all.items[i];
        if (!device->work || device->index < 0)
            continue;
        if (!*run->card || device->major < run->oldest_major) {
            run->oldest_major = device->major;
            snprintf(run->card, sizeof run->card, "%s", device->name ? device->name : "This card");
        }
        if (run->process || typical[STEP_WORKING] < typical[STEP_DURATION] / 100 * PERCENT_BUSY)
            continue;
        const char *override = inquiry_variable(inquiry, "NVIDIA_TF32_OVERRIDE");
        run->process = inquiry->process;
        run->working_ns = inquiry_working_time(inquiry);
        run->tf32_advice = inquiry_advice(inquiry, NULL, ADVICE_ALLOW_TF32);
        run->is_tf32_forbidden = override && !strcmp(override, "0");
    }
}

/* A thin product is limited by memory, whatever computes it. */
static bool is_plain_fp32(const struct op *op) {
    return !strcmp(op_shape_word(&op->shape, "dtype"), "fp32") &&
           !strcmp(op_shape_word(&op->shape, "compute_type"), "fp32") &&
           op_shape_number(&op->shape, "m") >= SMALLEST_SIZE && op_shape_number(&op->shape, "n") >= SMALLEST_SIZE &&
           op_shape_number(&op->shape, "k") >= SMALLEST_SIZE;
}

/* In elements, or 1 if the type has none to keep. */
static int64_t alignment_of(const struct op *op) {
    const char *type = op_shape_word(&op->shape, "dtype");
    return !strcmp(type, "fp16") || !strcmp(type, "bf16") ? 8 : span_starts(span_of(type), "fp8") ? 16 : 1;
}

static bool is_convolution(const struct op *op) {
    return span_starts(span_of(op->shape.kind), "conv");
}

static bool is_misaligned(const struct op *op, int64_t size) {
    return size > SMALLEST_SIZE && size < INT32_MAX && size % alignment_of(op);
}

/* Tensor cores work along the channels, which are the filter's first two sizes. */
static int64_t misaligned_channels(const struct op *op) {
    const struct op_field *filter = op_shape_field(&op->shape, "w");
    if (!filter || filter->kind != FIELD_DIMS || filter->dims.count < 2 || op_shape_number(&op->shape, "groups") != 1)
        return 0;
    const int64_t *sizes = filter->dims.items;
    return is_misaligned(op, sizes[0]) ? sizes[0] : is_misaligned(op, sizes[1]) ? sizes[1] : 0;
}

/* Only the size along which a matrix is contiguous matters, so an odd number of tokens mostly does not. Or 0. */
static int64_t misaligned_size(const struct op *op) {
    const char *layout = op_shape_word(&op->shape, "layout");
    if (is_convolution(op))
        return misaligned_channels(op);
    if (strlen(layout) != 2)
        return 0;
    const int64_t sizes[] = {op_shape_number(&op->shape, "m"),
                             op_shape_number(&op->shape, layout[0] == 'N' ? "m" : "k"),
                             op_shape_number(&op->shape, layout[1] == 'N' ? "k" : "n")};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (is_misaligned(op, sizes[i]))
            return sizes[i];
    return 0;
}

static void add_suspect(struct suspect_ops *suspects, const struct op *op) {
    suspects->device_ns = time_clamp((__int128)suspects->device_ns + op->device_ns);
    if (!suspects->costliest || op->device_ns > suspects->costliest->device_ns)
        suspects->costliest = op;
    for (size_t i = 0; i < op->sites.count; i++)
        site_tally_add(&suspects->sites, op->sites.items[i].site, op->sites.items[i].device_ns);
}

/* NULL unless they take their share of the device, and what a fix would cut from them matters. */
static struct finding *report(const struct run_state *run, struct findings *findings, enum finding_kind kind,
                              struct suspect_ops *suspects, int64_t least_ns, int percent_cut) {
    const struct site *site = site_tally_finish(&suspects->sites);
    const struct op *op = suspects->costliest;
    int64_t saving_ns = suspects->device_ns / run->workers / 100 * percent_cut;
    if (!op || suspects->device_ns < least_ns || !saving_matters(run->process, run->working_ns, saving_ns))
        return NULL;
    struct finding *finding = findings_add_saving(findings, kind, run->process, saving_ns);
    finding->site = site;
    char *what =
        is_convolution(op)
            ? string_format("%s with %lld channels", op->shape.kind, (long long)misaligned_channels(op))
            : string_format("%s with m=%lld, n=%lld and k=%lld", op->function,
                            (long long)op_shape_number(&op->shape, "m"), (long long)op_shape_number(&op->shape, "n"),
                            (long long)op_shape_number(&op->shape, "k"));
    finding_evidence(finding, "They took %s. The costliest is %s: %s in %s calls.",
                     unit_duration(suspects->device_ns).text, what, unit_duration(op_device_ns(op)).text,
                     unit_count((int64_t)op->calls).text);
    free(what);
    return finding;
}

static void describe_fp32(const struct run_state *run, struct finding *finding, struct word share) {
    finding_title(finding, "%s of the device's time goes to fp32 matrix products that use no tensor cores.",
                  share.text);
    finding_evidence(finding, "%s has TF32, which keeps fp32's range and rounds the inputs to 10 bits.", run->card);
    finding_advice(finding, "%s", run->tf32_advice);
    if (run->is_tf32_forbidden)
        finding_command(finding, "unset NVIDIA_TF32_OVERRIDE");
}

static void describe_misaligned(struct finding *finding, const struct op *op, struct word share) {
    long long size = misaligned_size(op), alignment = alignment_of(op);
    finding_title(finding,
                  "%s of the device's time goes to %s %s with a size such as %lld, which is no multiple of %lld.",
                  share.text, op_shape_word(&op->shape, "dtype"),
                  is_convolution(op) ? "convolutions" : "matrix products", size, alignment);
    finding_evidence(finding, "The fastest kernels need rows that are a multiple of 16 bytes long.");
    finding_advice(finding,
                   "Pad that size from %lld to %lld, or better to %lld, and ignore the extra outputs. It is %s.", size,
                   (size / alignment + 1) * alignment, (size / 128 + 1) * 128,
                   is_convolution(op) ? "a number of channels"
                                      : "often a vocabulary, a hidden size, a number of classes or a sequence length");
}

static void conclude_run(void *run_state, const struct analysis *analysis, struct findings *findings) {
    const struct run_state *run = run_state;
    struct suspect_ops plain = {0}, misaligned = {0};
    int64_t all_ns = 0;
    if (!run->process || !run->workers)
        return;
    for (size_t i = 0; i < analysis->lines.all.count; i++)
        all_ns = time_clamp((__int128)all_ns + analysis->lines.all.items[i]->cost.device_ns);
    for (size_t i = 0; i < analysis->ops.all.count; i++) {
        const struct op *op = analysis->ops.all.items[i];
        if (op->shape.flops < fewest_flops)
            continue;
        if (run->oldest_major >= FIRST_WITH_TF32 && is_plain_fp32(op))
            add_suspect(&plain, op);
        else if (run->oldest_major >= FIRST_WITH_TENSOR_CORES && misaligned_size(op))
            add_suspect(&misaligned, op);
    }
    struct finding *finding =
        report(run, findings, FINDING_NO_TENSOR_CORES, &plain, all_ns / 100 * PERCENT_IN_FP32, 60);
    if (finding)
        describe_fp32(run, finding, unit_share(plain.device_ns, all_ns));
    finding = report(run, findings, FINDING_MISALIGNED_SHAPE, &misaligned, all_ns / 100 * PERCENT_MISALIGNED, 50);
    if (finding)
        describe_misaligned(finding, misaligned.costliest, unit_share(misaligned.device_ns, all_ns));
}

const struct rule matrices_rule = {
    .run_state_size = sizeof(struct run_state), .conclude = conclude, .conclude_run = conclude_run};
