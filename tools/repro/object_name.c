#include "tools/repro/object_name.h"

#include "tools/base/pattern.h"
#include "tools/libraries/cudnn/cudnn_numbers.h"
#include "tools/libraries/cudnn/plan.h"

#include <inttypes.h>

struct span object_name(struct program *program, const struct object *object, struct span otherwise) {
    struct span type = value_name(backend_type(object));
    if (!span_matches(type, "CUDNN_BACKEND_?*_DESCRIPTOR"))
        return otherwise;
    struct value id = object_attribute(object, ATTR_TENSOR_UNIQUE_ID);
    int64_t number = value_integer(id, 0);
    /* Frameworks use letters as the ids of a convolution's tensors. */
    if (value_is_known(id) && number >= 'a' && number <= 'z')
        return span_of(program_string(program, "tensor_%c", (char)number));
    if (value_is_known(id))
        return span_of(program_string(program, "tensor%" PRId64, number));
    size_t prefix = strlen("CUDNN_BACKEND_");
    return (struct span){type.text + prefix, type.length - prefix - strlen("_DESCRIPTOR")};
}
