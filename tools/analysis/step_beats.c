#include "tools/analysis/step_beats.h"

enum {
    WEIGHT_OF_A_GRAPH = 100
};

static const struct site *optimizer_line(struct beat_reader *reader, const struct call *call) {
    static struct site none;
    const struct site *line = map_get(&reader->optimizers, call->site);
    if (!line) {
        line = &none;
        for (const struct stack *at = call_stack(call); at; at = at->outer)
            if (at->outer && at->frame->function && strstr(at->frame->file, "torch/optim/") &&
                (!strcmp(at->frame->function, "step") || !strcmp(at->frame->function, "wrapper")))
                line = at->outer->frame;
        map_put(&reader->optimizers, call->site, (void *)line);
    }
    return line == &none ? NULL : line;
}

uint64_t burst_key(uint32_t site) {
    return beat_mix(SAME_BURST, (uint64_t)site << 8);
}

uint64_t beat_read_rest(struct beat_reader *reader, const struct call *call) {
    reader->lanes[call->lane % COUNT_OF(reader->lanes)].has_rested = true;
    return beat_mix(beat_mix(SAME_WAIT, (uint64_t)call->site << 8), (uint64_t)call->function->index << 8);
}

struct beat beat_read(struct beat_reader *reader, const struct call *call) {
    __typeof__(*reader->lanes) *lane = &reader->lanes[call->lane % COUNT_OF(reader->lanes)];
    uint64_t place = beat_mix(beat_mix(SAME_CALL, (uint64_t)call->site << 8), (uint64_t)call->function->index << 8);
    struct beat beat = {{beat_mix(place, (uint64_t)call->kernel << 8)}};
    if (!(call_traits(call) & (TRAIT_COPY | TRAIT_MEMSET)))
        reader->position += call_traits(call) & TRAIT_GRAPH_LAUNCH ? WEIGHT_OF_A_GRAPH : 1;
    if (call->site != lane->site || lane->has_rested)
        beat.keys[SAME_BURST] = burst_key(call->site);
    lane->has_rested = false;
    if (call->site == lane->site)
        return beat;
    const struct site *optimizer = optimizer_line(reader, call);
    beat.keys[SAME_VISIT] = beat_mix(SAME_VISIT, (uint64_t)call->site << 8);
    if (optimizer && optimizer != lane->optimizer)
        beat.keys[SAME_OPTIMIZER] = beat_mix(SAME_OPTIMIZER, (uintptr_t)optimizer << 8);
    lane->site = call->site;
    lane->optimizer = optimizer;
    return beat;
}

void beat_reader_free(struct beat_reader *reader) {
    map_free(&reader->optimizers, NULL);
}
