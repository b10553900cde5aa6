/* no-device: the driver works, and shows the process no GPU. */
#include "tools/diagnose/rule.h"

/* CUDA reads the list up to the first entry that is neither a number nor the name of a device. */
static bool hides_all(const char *visible) {
    if (!visible)
        return false;
    visible += strspn(visible, " +");
    return !(*visible >= '0' && *visible <= '9') && !span_starts(span_of(visible), "GPU-") &&
           !span_starts(span_of(visible), "MIG-");
}

static bool was_initialised(const struct inquiry *inquiry) {
    const struct note *note;
    for (size_t at = 0; (note = catalog_next(&inquiry->process->catalog, NOTE(initialisation), &at));)
        if (note_number(note, FIELD(initialisation, status), -1) == 0)
            return true;
    return false;
}

static struct failure *find_failure(const struct inquiry *inquiry) {
    struct failure *failure = failures_find(&inquiry->failures, SYMPTOM_NO_DEVICE);
    if (!failure && !was_initialised(inquiry) && inquiry->device_count <= 0)
        failure = failures_find(&inquiry->failures, SYMPTOM_UNKNOWN_ERROR);
    return failure;
}

static void advise(struct inquiry *inquiry, struct finding *finding, const char *visible, bool is_unknown_error) {
    size_t cards = 0;
    for (const char *card = NULL; (card = note_next(inquiry->process->identity, FIELD(process, host_gpu), card));
         cards++)
        finding_evidence(finding, "The machine has the card %s.", card);
    if (visible)
        finding_evidence(finding, "CUDA_VISIBLE_DEVICES is \"%s\".", visible);
    if (visible && (hides_all(visible) || !is_unknown_error)) {
        finding_advice(finding, "Name a device that exists, counting from 0, or show them all:");
        finding_command(finding, "unset CUDA_VISIBLE_DEVICES");
    } else if (is_unknown_error) {
        finding_advice(finding, "This is usual after a suspend, or when /dev/nvidia-uvm is missing. Reload the module, "
                                "or reboot:");
        finding_command(finding, "sudo modprobe -r nvidia_uvm; sudo modprobe nvidia_uvm");
    } else {
        finding_advice(finding, "%s Start a container with --gpus all, and on a cluster ask for a GPU:",
                       cards ? "Check that you may open the device files." : "Check that the machine has a GPU.");
        finding_command(finding, "nvidia-smi -L; ls -l /dev/nvidia*");
    }
}

static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    (void)state, (void)run_state;
    const char *visible = inquiry_variable(inquiry, "CUDA_VISIBLE_DEVICES");
    struct failure *failure = find_failure(inquiry);
    bool saw_none =
        inquiry->device_count == 0 || (hides_all(visible) && inquiry->device_count < 0 && !inquiry_device(inquiry, 0) &&
                                       (was_initialised(inquiry) || failures_find(&inquiry->failures, SYMPTOM_VAGUE)));
    if (inquiry_did_work(inquiry) || inquiry_has_error(inquiry) || (!failure && !saw_none))
        return;
    bool is_unknown_error = failure && !(failure->symptoms & SYMPTOM_NO_DEVICE);
    struct finding *finding = inquiry_report(inquiry, FINDING_NO_DEVICE, SEVERITY_ERROR);
    if (hides_all(visible))
        finding_title(finding, "CUDA_VISIBLE_DEVICES=\"%s\" hides every GPU.", visible);
    else if (is_unknown_error)
        finding_title(finding, "The driver is installed, but cannot reach a GPU: its initialisation gives status 999.");
    else
        finding_title(finding, "The driver is installed, but shows this process no GPU%s.",
                      visible ? ", likely because CUDA_VISIBLE_DEVICES names none that exists" : "");
    if (failure)
        finding_cite(finding, failure);
    else if (inquiry->device_count == 0)
        finding_evidence(finding, "The program was told that there are 0 devices.");
    advise(inquiry, finding, visible, is_unknown_error);
    for (size_t i = 0; i < inquiry->failures.all.count; i++)
        inquiry->failures.all.items[i]->is_explained = true;
}

const struct rule no_device_rule = {.conclude = conclude};
