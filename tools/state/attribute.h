/* Reads what was set on an object. All of these accept a NULL object, and then give unknown. */
#pragma once

#include "tools/state/object.h"

/* The argument of this name in the latest call that set or created the object. `names` is as for argument_find. */
struct value object_argument(const struct object *object, const char *names);

/* By the number of a cudnnBackendAttributeName_t or of a cuBLASLt attribute. */
const struct record *object_attribute_record(const struct object *object, uint32_t attribute);
struct value object_attribute(const struct object *object, uint32_t attribute);
const struct object *object_attribute_child(const struct object *object, uint32_t attribute, size_t element);

/* For a record that sets an attribute: its name, the parameter that holds its value, and that value. */
struct span record_attribute_name(const struct record *record);
int record_attribute_parameter(const struct record *record);
struct value record_attribute_value(const struct record *record);

/* As argument_value, but gives a type to the bytes that a cuBLASLt attribute is set with. */
struct value attribute_argument_value(const struct arguments *arguments, int parameter);

/* The subject of the getter that filled the object in, or NULL. */
const struct object *object_source(const struct object *object);

/* Whether a parameter's handles describe data or an operation, unlike library handles, streams and events. */
bool parameter_is_descriptor(const struct parameter *parameter);
