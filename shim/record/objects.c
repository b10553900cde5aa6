#include "shim/record/objects.h"

#include "shim/record/arguments.h"
#include "shim/record/key.h"
#include "shim/store/table.h"

enum {
    LONGEST_KEPT_OUTPUTS = 256,
    LARGEST_SHOWN = 8 << 10,
    STATED_OVERHEAD = 12 * VARINT_MAX,
};

MAY_RACE uint64_t object_work_out_content(struct object *object) {
    const struct body *body = object->body;
    uint64_t content = object_is_live(object) ? 2 : 3 + (uint64_t)object->destroyer;
    if (!body && object_is_live(object))
        return CONTENT_UNKNOWN;
    for (unsigned i = 0, count = body ? body_count(body) : 0; i < count; i++)
        content = hash_mix(content, body->settings[i].hash);
    return object->content = hash_mix(content, 0) | 2;
}

MAY_RACE RARELY_CALLED void object_put_slowly(struct object *object, struct lane *lane, struct setting setting,
                                              const uint8_t *bytes) {
    struct body *old = EXCHANGE(object->body, NULL), *body = old ? body_enlarge(lane, old, setting.size) : NULL;
    if (body)
        body_put(body, setting, bytes);
    else
        table_note_bound(BOUND_DESCRIPTORS);
    object->body = body;
}

/* A call as a row has it. docs/trace-format.md gives the fields. */
static uint8_t *put_stated_start(uint8_t *at, uint64_t which, uint32_t tid, uint64_t id) {
    enum object_part part = (uint16_t)(which >> 16);
    at = varint_put(varint_put(at, (uint16_t)which), part);
    return varint_put(varint_put(varint_put(at, part == PART_FILLING ? which >> 32 : 0), tid), id);
}

static uint8_t *put_stated_arguments(uint8_t *at, const struct function *function, const struct argument *arguments,
                                     bool is_own) {
    enum {
        SIZE_BYTES = 3
    };
    uint8_t *end = arguments_join(function->signature, arguments, is_own, at + SIZE_BYTES), size[VARINT_MAX];
    varint_put_in(size, (uint64_t)(end - at - SIZE_BYTES) + 1, SIZE_BYTES);
    memcpy(at, size, SIZE_BYTES);
    return end;
}

/* No outputs, no plan, and the end of the descriptors. */
static uint8_t *put_nothing_more(uint8_t *at) {
    return varint_put(varint_put(varint_put(at, 0), 0), 0);
}

/* NULL if it does not fit, or is not known. For a `user`, which is a thread or 0, it has its own pointers and threads.
 */
MAY_RACE static uint8_t *put_object(uint8_t *at, const uint8_t *limit, const struct object *object, uint32_t user) {
    const struct body *body = object->body;
    bool is_own = user != 0;
    uint32_t tid = is_own ? object->changer : 0;
    if (!object_is_live(object)) {
        at = put_stated_start(at, setting_which(object->destroyer, PART_DESTRUCTION, 0), tid,
                              is_own ? object->stream : 0);
        return put_nothing_more(varint_put(at, 0));
    }
    for (unsigned i = 0, count = body ? body_count(body) : 0; i < count; i++) {
        struct setting setting = body->settings[i];
        const struct function *function = function_by_id((uint16_t)setting.which);
        const uint8_t *bytes = body_bytes(body, setting);
        struct argument arguments[MAX_PARAMETERS];
        if (!function || !bytes || at + setting.size + STATED_OVERHEAD + VARINT_MAX * MAX_PARAMETERS > limit ||
            !arguments_split(function->signature, bytes, bytes + setting.arguments_size, arguments))
            return NULL;
        at = put_stated_start(at, setting.which, i + 1 == count ? tid : object->rival == (uint16_t)user ? user : 0, 0);
        at = put_stated_arguments(at, function, arguments, is_own);
        size_t more = setting.size - setting.arguments_size;
        at = more ? mempcpy(at, bytes + setting.arguments_size, more) : put_nothing_more(at);
    }
    return body ? at : NULL;
}

/* 0 if its content is unknown, or there is no room. A plan's parts are many, and are not needed again once written. */
MAY_RACE static uint32_t row_of(struct object *object, struct lane *lane, bool is_part) {
    uint64_t content = object_content(object);
    if (content == CONTENT_UNKNOWN)
        return 0;
    const struct row_header *row = object->row ? NULL : table_find(content);
    if (!object->row && !row) {
        struct row_header *draft = (struct row_header *)lane->packed.compressor;
        uint8_t *end = put_object((uint8_t *)(draft + 1), (uint8_t *)draft + sizeof lane->packed.compressor, object, 0);
        *draft = (struct row_header){(uint16_t)(end ? end - (uint8_t *)draft : 0), ROW_OBJECT, 0};
        if (!end || !(row = table_add(content, draft, CLAIM_OBJECT)))
            table_note_bound(BOUND_DESCRIPTORS);
    }
    if (row)
        object->row = row->number;
    if (object->row && object->flags & OBJECT_IS_FINAL && (is_part || object->flags & OBJECT_HOLDS_OTHERS))
        object_drop_body(object, lane);
    return object->row;
}

/* Walks the descriptors among a call's arguments, those in arrays too. */
struct named {
    int parameter;
    size_t element, next;
    struct object *object; /* NULL if it is not known */
};

static bool next_named(const struct function *function, const struct argument *arguments, struct named *named) {
    for (; named->parameter < function->parameter_count; named->parameter++, named->next = 0) {
        const struct argument *argument = &arguments[named->parameter];
        struct element element = function_element(function, named->parameter, arguments);
        bool is_value = function->descriptors >> named->parameter & 1;
        if (!is_value && !(element.is_handle && function->key_steps[named->parameter].is_kept && argument->bytes))
            continue;
        for (size_t count = is_value ? 1 : argument->size / element.size; named->next < count;) {
            uint64_t handle = is_value ? argument->value : 0;
            named->element = named->next++;
            if (!is_value)
                memcpy(&handle, argument->bytes + named->element * element.size, element.size);
            named->object = object_find(handle_identity(handle, element.size));
            if (handle || element.size < sizeof handle)
                return true;
        }
    }
    return false;
}

uint64_t objects_key(const struct function *function, const struct argument *arguments) {
    uint64_t key = 0;
    for (struct named named = {0}; next_named(function, arguments, &named);)
        key += key_of_descriptor(object_content(named.object), (unsigned)named.parameter, named.element);
    return key;
}

/* The first parameter is the library's handle, which says nothing of sizes. */
bool objects_are_known(const struct function *function, const struct argument *arguments) {
    for (struct named named = {0}; next_named(function, arguments, &named);)
        if (object_content(named.object) == CONTENT_UNKNOWN && named.parameter)
            return false;
    return true;
}

static uint8_t *put_child(uint8_t *at, int parameter, size_t element, uint32_t row) {
    return row ? varint_put(varint_put(varint_put(at, row), (uint64_t)parameter), element) : at;
}

/* The list is left open. At most LONGEST_READ / 4 handles in each of five arrays take under 20 KiB. */
static uint8_t *put_children(uint8_t *at, struct lane *lane, const struct function *function,
                             const struct argument *arguments) {
    for (struct named named = {0}; next_named(function, arguments, &named);)
        at = put_child(at, named.parameter, named.element, row_of(named.object, lane, function->follows_objects));
    return at;
}

static struct object *subject_in(const struct function *function, const struct argument *arguments) {
    bool is_value = function->signature->parameters[function->subject].access == ACCESS_VALUE;
    return is_value ? object_find(handle_identity(arguments[function->subject].value, function->subject_size)) : NULL;
}

uint8_t *objects_state_call(uint8_t *at, struct lane *lane, const struct function *function,
                            const struct argument *arguments) {
    at = put_stated_arguments(put_stated_start(at, function->id, 0, 0), function, arguments, false);
    return varint_put(put_children(varint_put(varint_put(at, 0), 0), lane, function, arguments), 0);
}

/* A call as a body keeps it: its arguments, and then the rest of its stated form unless that is empty. */
struct draft {
    struct setting setting;
    uint8_t *bytes;
    bool has_children;
    struct argument arguments[MAX_PARAMETERS];
};

static void begin_draft(struct draft *draft, const struct call *call) {
    const struct function *function = call->function;
    draft->bytes = call->lane->packed.block_bytes;
    struct keyed keyed = {call_copy_arguments(call, draft->bytes), call_in_lane(call)->arguments_key};
    draft->has_children = false;
    if (!function->is_simple_setter || function->may_list_descriptors) {
        arguments_split(function->signature, draft->bytes, keyed.end, draft->arguments);
        draft->has_children = next_named(function, draft->arguments, &(struct named){0});
    }
    draft->setting = (struct setting){
        .hash = keyed.key + (draft->has_children ? objects_key(function, draft->arguments) : 0),
        .arguments_size = (uint16_t)(keyed.end - draft->bytes),
        .size = (uint16_t)(keyed.end - draft->bytes),
    };
}

/* `source` is the subject of a getter. */
static void end_draft(struct draft *draft, const struct call *call, struct object *source) {
    const struct function *function = call->function;
    struct lane *lane = call->lane;
    bool has_outputs = function->outputs & ~(1ULL << function->subject);
    if (!has_outputs && !draft->has_children && !lane->plan_size)
        return;
    uint8_t *at = draft->bytes + draft->setting.arguments_size, *outputs = at + VARINT_MAX;
    size_t size = (size_t)(arguments_put_outputs(outputs, function, call->frame, &call->thread->readable) - outputs);
    uint8_t kept[LONGEST_KEPT_OUTPUTS];
    at = varint_put_bytes(at, size <= sizeof kept ? memcpy(kept, outputs, size) : NULL, size);
    at = varint_put_bytes(at, lane->plan_size ? lane->plan : NULL, lane->plan_size);
    at = draft->has_children ? put_children(at, lane, function, draft->arguments) : at;
    at = varint_put(source ? put_child(at, function->subject, 0, row_of(source, lane, true)) : at, 0);
    draft->setting.size = (uint16_t)(at - draft->bytes);
    /* The first number of a plan is its address. */
    const uint8_t *plan = lane->plan, *plan_end = plan + lane->plan_size;
    for (uint64_t number, index = 0; plan < plan_end && varint_take(&plan, plan_end, &number); index++)
        draft->setting.hash = hash_mix(draft->setting.hash, index ? number : 0);
}

MAY_RACE static void apply(struct object *object, const struct call *call, struct draft *draft, enum object_part part,
                           uint32_t detail) {
    if (!object)
        return;
    draft->setting.which = setting_which(call->function->id, part, detail);
    object_put(object, call->lane, draft->setting, draft->bytes);
    object->flags |= (draft->has_children || part == PART_FILLING ? OBJECT_HOLDS_OTHERS : 0) |
                     (call_does(call, TRAIT_FINALISES) || part == PART_FILLING ? OBJECT_IS_FINAL : 0);
}

/* Of an array of them that the call has written. Fails past its end. */
static bool read_handle(const struct call *call, const struct draft *draft, int parameter, uint64_t index,
                        uint64_t *handle) {
    const struct parameter *described = &call->function->signature->parameters[parameter];
    size_t size = function_element(call->function, parameter, draft->arguments).size;
    uint64_t count = described->count_kind == COUNT_PARAMETER ? draft->arguments[described->count].value : 1;
    if (described->written != NO_PARAMETER && call_number_at(call, described->written) < count)
        count = call_number_at(call, described->written);
    *handle = 0;
    bool is_read = index < count && index < LONGEST_READ && size <= sizeof *handle &&
                   peek(&call->thread->readable, handle, (char *)call_pointer(call, parameter) + index * size, size);
    *handle = handle_identity(*handle, size);
    return is_read;
}

static void create(const struct call *call, struct draft *draft) {
    const struct function *function = call->function;
    bool makes_one = function->is_simple_setter || !(function->outputs >> function->subject & 1);
    uint64_t handle;
    end_draft(draft, call, NULL);
    if (makes_one)
        apply(object_make(call_handle(call, function->subject), call->lane, function), call, draft, PART_CREATION, 0);
    for (uint64_t i = 0; !makes_one && read_handle(call, draft, function->subject, i, &handle); i++)
        apply(object_make(handle, call->lane, function), call, draft, PART_CREATION, 0);
}

/* The answer to a question about an object is put into others, which keep only their creation. */
MAY_RACE static void fill(const struct call *call, struct draft *draft, int parameter) {
    struct object *source = subject_in(call->function, draft->arguments);
    uint64_t handle;
    end_draft(draft, call, source);
    uint64_t hash = hash_mix(draft->setting.hash, object_content(source));
    for (uint32_t i = 0; read_handle(call, draft, parameter, i, &handle); i++) {
        struct object *object = object_find(handle);
        struct body *body = object_is_live(object) ? object->body : NULL;
        if (body)
            body->count = body->count && (uint16_t)(body->settings[0].which >> 16) == PART_CREATION;
        draft->setting.hash = hash_mix(hash, i);
        apply(object_is_live(object) ? object : NULL, call, draft, PART_FILLING, i);
    }
}

static void get(const struct call *call, struct draft *draft) {
    for (uint64_t left = call->function->outputs; left; left &= left - 1)
        if (function_element(call->function, __builtin_ctzll(left), draft->arguments).is_handle) {
            fill(call, draft, __builtin_ctzll(left));
            return;
        }
}

static void set(const struct call *call, struct draft *draft) {
    const struct function *function = call->function;
    uint64_t handle = call_handle(call, function->subject);
    struct object *object = object_find(handle);
    end_draft(draft, call, NULL);
    apply(object_is_live(object) ? object : object_make(handle, call->lane, function), call, draft, PART_SETTING,
          function->key < 0 ? 0 : (uint32_t)call_argument(call, function->key));
}

/* Its body is lost to the lanes, which happens only while the trace cannot be written. */
MAY_RACE static void forget(struct object *object) {
    object->body = NULL;
    object->content = object->row = 0;
    STORE(object->handle, object->handle & ~OBJECT_DESTROYED);
}

MAY_RACE void objects_begin_call(const struct call *call) {
    const struct function *function = call->function;
    bool destroys = function->role == ROLE_DESTROY;
    if (!destroys && (call->lane || function->role != ROLE_SET || !function->recorded))
        return;
    struct object *object = object_find(call_handle(call, function->subject));
    if (object && !call->lane)
        forget(object);
    else if (object_is_live(object))
        object_destroy(object, call->lane, function, call_in_lane(call)->id);
    else if (object && !(call->frame->depth && call_in_lane(call)[-1].function->role == ROLE_DESTROY))
        object->flags |= OBJECT_DESTROYED_TWICE; /* and not just handed on to the driver */
}

/* Tracked from the setters, since a getter would crash on a bad handle in the shim's name. */
static void bind_stream(const struct call *call) {
    struct object *object = object_find(call_handle(call, 0));
    if (object_is_live(object) || (object = object_claim(call_handle(call, 0))))
        object_bind_stream(object, call->function, call->frame);
}

static void bind_stream_unrecorded(const struct call *call) {
    if (!call->result && !(call->lane && call->function->follows_objects))
        bind_stream(call);
}

const struct observer handle_stream_observer = {
    .traits = TRAIT_BINDS_STREAM, .essential = true, .skips_repeats = true, .after = bind_stream_unrecorded};

MAY_RACE bool objects_are_needed_for(const struct call *call) {
    bool may_be = call->function->role == ROLE_GET || call_does(call, TRAIT_FINALISES);
    const struct object *object = may_be ? object_find(call_handle(call, call->function->subject)) : NULL;
    return object_is_live(object) && object->flags & OBJECT_HOLDS_OTHERS;
}

MAY_RACE void objects_end_call(const struct call *call) {
    const struct function *function = call->function;
    struct draft draft;
    if (function->role == ROLE_DESTROY) {
        struct object *object = call->result ? object_find(call_handle(call, function->subject)) : NULL;
        if (object && !(object->flags & OBJECT_DESTROYED_TWICE))
            forget(object);
    } else if (function_succeeded(function, call->result)) {
        begin_draft(&draft, call);
        (function->role == ROLE_CREATE ? create : function->role == ROLE_SET ? set : get)(call, &draft);
        if (call_does(call, TRAIT_BINDS_STREAM))
            bind_stream(call);
    }
    call->lane->plan_size = 0;
}

/* The object that a call is destroying counts as destroyed already, which says nothing about that call. */
MAY_RACE static struct object *shown_object(const struct open_call *call, int parameter) {
    const struct function *function = call->function;
    const struct capture *capture = &function->captures[parameter];
    if (!capture->element.is_handle || function->signature->parameters[parameter].access != ACCESS_VALUE)
        return NULL;
    struct object *object =
        object_find(handle_identity(function_argument(function, call->frame, parameter), capture->element.size));
    bool is_being_destroyed = function->role == ROLE_DESTROY && parameter == function->subject;
    return object && is_being_destroyed && !(object->flags & OBJECT_DESTROYED_TWICE) ? NULL : object;
}

MAY_RACE void objects_show(struct lane *lane, const struct open_call *call) {
    bool has_any = false;
    for (int i = 0; i < call->function->parameter_count && !has_any; i++)
        has_any = shown_object(call, i) != NULL;
    if (!has_any || (!lane_has_room(lane, LARGEST_SHOWN) && !lane_flush(lane)))
        return;
    uint8_t *start = lane_payload(lane), *at = start, *scratch = (uint8_t *)lane->packed.compressor;
    for (int i = 0; i < call->function->parameter_count; i++) {
        const struct object *object = shown_object(call, i);
        ptrdiff_t room = LARGEST_SHOWN - (at - start) - STATED_OVERHEAD;
        const uint8_t *end =
            object && room > STATED_OVERHEAD ? put_object(scratch, scratch + room, object, lane->tid) : NULL;
        if (end || (object && object->row && room > 0))
            at = varint_put_bytes(varint_put(varint_put(at, (uint64_t)i), object->row), end ? scratch : NULL,
                                  end ? (size_t)(end - scratch) : 0);
    }
    if (at > start)
        lane_commit(lane, EVENT_OBJECTS, at, lane->ticks);
}
