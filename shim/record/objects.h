/*
 * Follows descriptors and other handles through the calls that make, set and destroy them.
 *
 * A program builds the same tensor descriptor a million times, at ever new addresses. So a kind knows a descriptor by a
 * hash of its settings, its content, and the settings themselves stay in memory until a kind first needs that content.
 * Only then are they written, once, as a row of the table. A descriptor that is set into another is written at that
 * moment, since the program may destroy it long before the other is used.
 */
#pragma once

#include "shim/base/hash.h"
#include "shim/record/bodies.h"
#include "shim/record/key.h"
#include "shim/record/object_table.h"
#include "shim/record/observer.h"

enum {
    CONTENT_UNKNOWN = 1
};

uint64_t object_work_out_content(struct object *object);

MAY_RACE static inline uint64_t object_content(struct object *object) {
    return !object ? CONTENT_UNKNOWN : LIKELY(object->content) ? object->content : object_work_out_content(object);
}

/* The body is taken by an exchange, so that two threads which destroy one object do not both keep it. */
MAY_RACE static inline void object_drop_body(struct object *object, struct lane *lane) {
    body_give_back(lane, EXCHANGE(object->body, NULL));
}

void object_put_slowly(struct object *object, struct lane *lane, struct setting setting, const uint8_t *bytes);

MAY_RACE static ALWAYS_INLINE void object_put(struct object *object, struct lane *lane, struct setting setting,
                                              const uint8_t *bytes) {
    struct body *body = object->body;
    object->content = object->row = 0;
    if (UNLIKELY(object->changer != lane->tid)) {
        object->rival = body && body_count(body) > 1 ? (uint16_t)object->changer : 0;
        object->changer = lane->tid;
    }
    if (LIKELY(body) && UNLIKELY(!body_put(body, setting, bytes)))
        object_put_slowly(object, lane, setting, bytes);
}

/* An empty object in place of whatever had the handle, or NULL. */
MAY_RACE static ALWAYS_INLINE struct object *object_make(uint64_t handle, struct lane *lane,
                                                         const struct function *maker) {
    struct object *object = object_claim(handle);
    if (UNLIKELY(!object))
        return NULL;
    if (UNLIKELY(object->body))
        object_drop_body(object, lane);
    object->body = body_take(lane, maker->is_of_cuda ? BODY_FOR_A_CREATION : BODY_FOR_A_DESCRIPTOR);
    object->flags = maker->way == WAY_SETTER ? 0 : OBJECT_IS_HEAVY;
    object->device = (int16_t)lane->device;
    object->rival = 0;
    return object;
}

/* As the call begins, since its address can be given out again before it returns. */
MAY_RACE static ALWAYS_INLINE void object_destroy(struct object *object, struct lane *lane,
                                                  const struct function *destroyer, uint64_t id) {
    object_drop_body(object, lane);
    object->content = object->row = 0;
    object->changer = lane->tid;
    object->destroyer = (uint16_t)destroyer->id;
    object->stream = id;
    object->flags = 0;
    STORE(object->handle, object->handle | OBJECT_DESTROYED);
}

MAY_RACE static inline void object_bind_stream(struct object *object, const struct function *function,
                                               const struct frame *frame) {
    int8_t parameter = function->stream_parameter;
    object->stream = parameter == NO_PARAMETER ? 0 : function_argument(function, frame, parameter);
    object->flags |= OBJECT_HAS_STREAM;
}

/* The full path's, for a function that `follows_objects`. Without a lane, the object's content becomes unknown. */
void objects_begin_call(const struct call *call);
void objects_end_call(const struct call *call);

/* Whether a call that has succeeded means nothing without its object: it finalises a plan, say, or asks about one. */
bool objects_are_needed_for(const struct call *call);

/* Follows the streams of handles whose calls are not recorded. */
extern const struct observer handle_stream_observer;

/* What the descriptors among a call's arguments add to its key. */
uint64_t objects_key(const struct function *function, const struct argument *arguments);

/* The same, more quickly, for a call that has none in an array. */
MAY_RACE static ALWAYS_INLINE uint64_t objects_key_of_frame(const struct function *function,
                                                            const struct frame *frame) {
    uint64_t key = 0;
    for (uint64_t left = function->descriptors; left; left &= left - 1) {
        unsigned parameter = (unsigned)__builtin_ctzll(left);
        const struct key_step *step = &function->key_steps[parameter];
        uint64_t handle = handle_identity(key_word(frame, step), step->mask >> 32 ? sizeof handle : sizeof(uint32_t));
        if (handle)
            key += key_of_descriptor(object_content(object_find(handle)), parameter, 0);
    }
    return key;
}

bool objects_are_known(const struct function *function, const struct argument *arguments);
/* Writes a call for a kind's definition, and first the rows of its descriptors. */
uint8_t *objects_state_call(uint8_t *at, struct lane *lane, const struct function *function,
                            const struct argument *arguments);
/* Adds the objects that an open call names to the lane, with their own pointers. It takes no lock unless that is full.
 */
void objects_show(struct lane *lane, const struct open_call *call);
