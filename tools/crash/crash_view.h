/* A crash, for people and as JSON. */
#pragma once

#include "tools/crash/crash.h"
#include "tools/render/json.h"
#include "tools/render/terminal.h"

/* One sentence, or two after lost calls. Not escaped: "python train.py (pid 12) died of SIGSEGV in cudnnCreate." */
void crash_add_headline(struct text *text, const struct crash *crash);

/* Why the signal came, not escaped: "Address 0x8 is not mapped." Adds nothing if the trace does not say. */
void crash_add_cause(struct text *text, const struct crash *crash);

/* With `in_full`, nothing is shortened or folded, and the registers are shown. */
void crash_print(const struct terminal *terminal, const struct crash *crash, bool in_full);
void crash_write(struct json *json, const char *key, const struct crash *crash);

/* Not escaped: "main at train.c:12", or "libcudnn.so.9+0x1a2b" where there is no symbol. */
void frame_add_text(struct text *text, const struct frame *frame, size_t name_width);
void backtrace_print(const struct terminal *terminal, const struct backtrace *backtrace, bool in_full);

/* The members `frames` and `modules`. */
void backtrace_write(struct json *json, const struct backtrace *backtrace);

/* For a death in no recorded call. Adds nothing unless the process lost calls. */
void crash_add_lost_calls(struct text *text, const struct process *process);
