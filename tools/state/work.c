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

struct place work_place(const struct objects *objects, const struct arguments *arguments) {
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
    const struct object *object = place.stream > STREAM_PER_THREAD ? objects_find(objects, place.stream) : NULL;
    if (object && object->creation && object->creation->call.device >= 0)
        place.device = object->creation->call.device;
    return place;
}

struct place call_place(const struct objects *objects, const struct call *call) {
    if (!(call_traits(call) & TRAITS_DEVICE_WORK))
        return (struct place){.device = call->device};
    struct arguments arguments;
    arguments_decode(&arguments, call);
    return work_place(objects, &arguments);
}
