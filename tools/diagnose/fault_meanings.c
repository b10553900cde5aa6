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
