#include "tools/report/page.h"

#include "tools/base/alloc.h"
#include "tools/diagnose/masking.h"
#include "tools/render/output_file.h"

#define EMBED(name, file)                                                                                      \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"tools/report/page/" file "\"\n.byte 0\n.popsection"); \
    extern const char name[] __attribute__((visibility("hidden"))) /* NOLINT(bugprone-macro-parentheses) */

EMBED(page_html, "report.html");
EMBED(page_style, "report.css");
EMBED(page_parts, "parts.js");
EMBED(page_charts, "charts.js");
EMBED(page_flames, "flames.js");
EMBED(page_script, "report.js");

static void write_parts(FILE *file, struct span data) {
    /* In the order of their marks in the page. */
    const struct {
        const char *mark;
        struct span content;
    } inserts[] = {{"/* report.css */", span_of(page_style)}, {"/* data */", data},
                   {"/* parts.js */", span_of(page_parts)},   {"/* charts.js */", span_of(page_charts)},
                   {"/* flames.js */", span_of(page_flames)}, {"/* report.js */", span_of(page_script)}};
    const char *rest = page_html, *mark;
    for (size_t i = 0; i < COUNT_OF(inserts) && (mark = strstr(rest, inserts[i].mark)); i++) {
        output_write(file, rest, (size_t)(mark - rest));
        output_write(file, inserts[i].content.text, inserts[i].content.length);
        rest = mark + strlen(inserts[i].mark);
    }
    output_write(file, rest, strlen(rest));
}

void page_write(FILE *file, struct span data, const struct run *run) {
    struct masks masks = masks_of(run);
    struct text masked = {0};
    masks_apply_to_json(&masks, &masked, data);
    write_parts(file, text_span(&masked));
    text_free(&masked);
    masks_free(&masks);
}
