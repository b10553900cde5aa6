#include "tools/state/work.h"

#include "tools/state/attribute.h"

static const char handle_names[] = "handle|plan|generator";

static struct value stream_argument(const struct arguments *arguments, bool *takes_one) {
    struct value configuration = argument_named(arguments, "config");
    int parameter = argument_find(arguments, "stream|hStream");
    *takes_one = parameter >= 0 || argument_find(arguments, "config") >= 0;
    if (parameter >= 0)
        return argument_value(arguments, parameter);
    struct value field = value_field(configuration, "stream");
    return value_is_known(field) ? field : value_field(configuration, "hStream");
}

static struct place place_of_kind(const struct call *call) {
    uint64_t stream = call->kind->row->stream;
    int device = stream > STREAM_PER_THREAD ? kind_device(call->kind) : -1;
    return (struct place){true, stream, device >= 0 ? device : call->device};
}

struct place work_place(const struct objects *objects, const struct arguments *arguments) {
    if (kind_is(arguments->call->kind, KIND_HAS_STREAM))
        return place_of_kind(arguments->call);
    bool takes_one;
    struct value stream = stream_argument(arguments, &takes_one);
    bool uses_default = !takes_one;
    if (!takes_one && argument_find(arguments, handle_names) >= 0) {
        const struct object *handle = objects_argument(objects, arguments, handle_names);
        stream = object_argument(handle, "streamId|stream");
        uses_default = handle && handle->creation && call_traits(&handle->creation->call) & TRAIT_BINDS_STREAM &&
                       !process_may_lack_between(objects->process, CALLS_STREAM_CHOICES,
                                                 handle->creation->call.start_ns, arguments->call->start_ns);
    }
    struct place place = {value_is_known(stream) || uses_default, (uint64_t)value_integer(stream, STREAM_DEFAULT),
                          arguments->call->device};
    if (place.stream == STREAM_DEFAULT && arguments->signature->traits & TRAIT_PER_THREAD)
        place.stream = STREAM_PER_THREAD;
    const struct object *object =
        place.stream > STREAM_PER_THREAD ? objects_find(objects, place.stream, arguments->call->start_ns) : NULL;
    if (object && object->creation && object->creation->call.device >= 0)
        place.device = object->creation->call.device;
    return place;
}

struct place stream_place(const struct objects *objects, const struct call *call) {
    if (kind_is(call->kind, KIND_HAS_STREAM))
        return place_of_kind(call);
    struct arguments arguments;
    arguments_decode(&arguments, call);
    return work_place(objects, &arguments);
}

struct place call_place(const struct objects *objects, const struct call *call) {
    return call_traits(call) & TRAITS_DEVICE_WORK ? stream_place(objects, call)
                                                  : (struct place){.device = call->device};
}
