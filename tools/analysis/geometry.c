#include "tools/analysis/geometry.h"

#include "tools/trace/kinds.h"
#include "tools/trace/value.h"

/* The runtime passes a dim3 and the driver three numbers, each either directly or in a configuration. */
struct extent_names {
    const char *dim3, *numbers[3], *fields[3];
};

static const struct extent_names grid_names = {"gridDim",
                                               {"gridDimX", "gridDimY", "gridDimZ"},
                                               {"gridDim.x", "gridDim.y", "gridDim.z"}},
                                 block_names = {"blockDim",
                                                {"blockDimX", "blockDimY", "blockDimZ"},
                                                {"blockDim.x", "blockDim.y", "blockDim.z"}};

static void read_extent(uint32_t *extent, const struct arguments *arguments, const struct extent_names *names) {
    static const char *const axes[] = {"x", "y", "z"};
    int dim3 = argument_find(arguments, names->dim3), first = -1;
    if (dim3 < 0)
        first = argument_find(arguments, names->numbers[0]);
    struct value whole = first >= 0 ? (struct value){0}
                                    : argument_value(arguments, dim3 >= 0 ? dim3 : argument_find(arguments, "config"));
    bool is_driver = arguments->signature->family == FAMILY_DRIVER;
    for (int axis = 0; axis < 3; axis++) {
        const char *field = dim3 >= 0 ? axes[axis] : is_driver ? names->numbers[axis] : names->fields[axis];
        bool is_number = first >= 0 && first + axis < arguments->signature->parameter_count;
        extent[axis] =
            (uint32_t)value_integer(is_number ? argument_value(arguments, first + axis) : value_field(whole, field), 0);
    }
}

static struct geometry read_geometry(const struct call *call) {
    struct arguments arguments;
    struct geometry geometry;
    arguments_decode(&arguments, call);
    read_extent(geometry.grid, &arguments, &grid_names);
    read_extent(geometry.block, &arguments, &block_names);
    return geometry;
}

struct geometry geometry_of_launch(const struct call *call) {
    struct kind *kind = (struct kind *)call->kind;
    struct geometry geometry;
    if (!kind || !kind->has_call || kind_is(kind, KIND_COARSE))
        return read_geometry(call);
    _Static_assert(sizeof kind->extents == sizeof geometry, "a kind has room for it");
    if (!kind->has_extents) {
        struct call first = kind_as_call(kind);
        geometry = read_geometry(&first);
        memcpy(kind->extents, &geometry, sizeof geometry);
        kind->has_extents = true;
    }
    return *(struct geometry *)memcpy(&geometry, kind->extents, sizeof geometry);
}

struct geometry geometry_of_activity(const struct activity *activity) {
    struct geometry geometry;
    for (int axis = 0; axis < 3; axis++) {
        geometry.grid[axis] = (uint32_t)activity->grid[axis];
        geometry.block[axis] = (uint32_t)activity->block[axis];
    }
    return geometry;
}
