#include "tools/diagnose/fault_meanings.h"

enum blame {
    BLAMES_NOTHING,
    BLAMES_PROGRAM,
    BLAMES_HARDWARE,
};

/* From NVIDIA's catalogue of Xid errors. */
static const struct xid {
    int64_t number;
    enum blame blame;
    const char *meaning;
} xids[] = {
    {13, BLAMES_PROGRAM, "an exception in a kernel"},
    {31, BLAMES_PROGRAM, "an access to memory that is not mapped"},
    {43, BLAMES_PROGRAM, "a fault that the program caused"},
    {45, BLAMES_NOTHING, "the clean-up after an earlier error"},
    {48, BLAMES_HARDWARE, "a double-bit error in the card's memory"},
    {62, BLAMES_HARDWARE, "a halt of the card's microcontroller"},
    {63, BLAMES_NOTHING, "a repair of the card's memory"},
    {64, BLAMES_HARDWARE, "a row of memory that could not be retired"},
    {74, BLAMES_HARDWARE, "an error of NVLink"},
    {79, BLAMES_HARDWARE, "a card that has fallen off the bus"},
    {92, BLAMES_NOTHING, "many errors in the card's memory that were corrected"},
    {94, BLAMES_HARDWARE, "a contained error in the card's memory"},
    {95, BLAMES_HARDWARE, "an uncontained error in the card's memory"},
    {119, BLAMES_HARDWARE, "a timeout of the card's firmware"},
    {120, BLAMES_HARDWARE, "an error of the card's firmware"},
    {140, BLAMES_HARDWARE, "an unrecovered error in the card's memory"},
};

/* After the descriptions in cuda.h. */
static const struct {
    int status;
    const char *text;
} advice[] = {
    {226, "That is usually an invalid access to another GPU's memory over NVLink, or else a hardware error. Check that "
          "the other process still runs and still holds its buffers, and look for Xid lines in `dmesg`."},
    {702,
     "A GPU that drives a display stops any kernel after a few seconds. Split the work into shorter launches, or use "
     "a GPU without a display. If the kernel should be short, look for a loop that never ends."},
    {STATUS_ASSERT,
     "The kernel printed its condition on standard error. The usual cause is an index or a label that is "
     "out of range."},
    {714, "Look for deep recursion or a write past a local array. If the kernel needs more stack, raise "
          "cudaLimitStackSize with cudaDeviceSetLimit."},
    {715, "Build the kernel for this very GPU, and check its inline PTX, its barriers and its function pointers."},
    {STATUS_MISALIGNED, "An access of 2, 4, 8 or 16 bytes needs an address that is a multiple of that. Look for a cast "
                        "to a wider type, such "
                        "as float4 or half2, of a pointer with an offset or of shared memory. Pad the offsets and rows "
                        "to 16 bytes, or use "
                        "narrower loads where they are not aligned."},
    {717, "An instruction that works only on global or on shared memory got an address of another space. Look for an "
          "atomic operation on a local variable, or for inline PTX with the wrong sort of pointer."},
    {718,
     "Look for a function pointer that is unset or was taken on the host, for a virtual call on an object that the "
     "host made, or for a write past a local array."},
    {STATUS_LAUNCH_FAILED,
     "Look for an invalid pointer, an index past the end of shared memory, or a trap in the kernel. "
     "NVIDIA's compute-sanitizer finds the line."},
    {721, "Free all tensor memory with tcgen05.dealloc on every path out of the kernel."},
    {810, "The server of MPS stopped this client. Its log says why."},
    {911, "Look at the log of the other device, whose signal the GPU was waiting for."},
};

const char *fault_advice(int status) {
    for (size_t i = 0; i < COUNT_OF(advice); i++)
        if (advice[i].status == status)
            return advice[i].text;
    return "Check the kernel's indices against the sizes of its buffers, and that those are still allocated. NVIDIA's "
           "compute-sanitizer finds the line.";
}

static const struct xid *xid_numbered(int64_t number) {
    for (size_t i = 0; i < COUNT_OF(xids); i++)
        if (xids[i].number == number)
            return &xids[i];
    return NULL;
}

/* When an Xid must have been noted to have caused the failure. A dead context soon refuses work. */
static struct interval time_of_cause(const struct inquiry *inquiry, struct xid_question question) {
    const int64_t time_to_notice = 100 * MILLISECOND, time_to_note = 2 * SECOND;
    const struct device *device = inquiry_device(inquiry, question.device);
    int64_t worked_ns = device && device->work ? device->last_work_ns : inquiry->last_work_ns;
    int64_t alive_ns = (worked_ns < question.failed_ns ? worked_ns : question.failed_ns) - time_to_notice;
    return (struct interval){question.clean_ns > alive_ns ? question.clean_ns : alive_ns,
                             question.failed_ns + time_to_note};
}

bool finding_add_xids(const struct inquiry *inquiry, struct finding *finding, struct xid_question question) {
    static const char *const verdicts[] = {[BLAMES_PROGRAM] = " That points to the program, not the card.",
                                           [BLAMES_HARDWARE] = " That points to the hardware."};
    struct interval when = time_of_cause(inquiry, question);
    enum blame blame = BLAMES_NOTHING;
    const struct note *note;
    for (size_t at = 0; (note = catalog_next(&inquiry->process->catalog, NOTE(xid), &at));) {
        int64_t number = note_number(note, FIELD(xid, number), -1),
                time_ns = process_time(inquiry->process, note->ticks);
        const struct xid *xid = xid_numbered(number);
        if (question.device >= 0 && note_number(note, FIELD(xid, device), question.device) != question.device)
            continue;
        const char *verdict = time_ns < when.start_ns ? " The program's work went on after that."
                              : time_ns > when.end_ns ? " That was after the failure."
                                                      : "";
        /* One error brings others, so the first decides. */
        if (xid && xid->blame && !*verdict && !blame && !(question.is_programs && xid->blame == BLAMES_HARDWARE))
            verdict = verdicts[blame = xid->blame];
        finding_evidence(finding, "The driver reported Xid %lld for the card%s%s.%s", (long long)number,
                         xid ? ": " : "", xid ? xid->meaning : "", verdict);
    }
    if (blame == BLAMES_HARDWARE) {
        finding_advice(finding, "Run the job on another card, and show this one to whoever looks after the machine:");
        finding_command(finding, "nvidia-smi -q -d ECC,ROW_REMAPPER");
    }
    return blame == BLAMES_HARDWARE;
}
