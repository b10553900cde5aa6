#include "tools/diagnose/quoted_call.h"

#include "tools/render/terminal.h"
#include "tools/views/call_view.h"

enum {
    MAX_COLUMNS = 900
};

void quoted_call_set(struct quoted_call *quoted, const struct model *model, const struct call *call) {
    struct text text = {0};
    struct json json = {0};
    call_add_text(&text, model, call);
    size_t fits = display_prefix(text_span(&text), MAX_COLUMNS);
    if (fits < text.length) {
        text.length = fits;
        text_add(&text, " …");
    }
    call_write(&json, NULL, model, call);
    quoted_call_free(quoted);
    *quoted = (struct quoted_call){call->id,        call->serial,      call->lane,
                                   call->tid,       call->device,      call->start_ns,
                                   call->end_ns,    text_take(&text),  text_take(&json.text),
                                   call_site(call), call_reason(call), call->failed,
                                   call_layer(call)};
}

void quoted_call_free(struct quoted_call *quoted) {
    free(quoted->text);
    free(quoted->json);
    *quoted = (struct quoted_call){0};
}
