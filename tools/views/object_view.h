/* A descriptor with what was set on it, as JSON or as plain text. */
#pragma once

#include "tools/render/json.h"
#include "tools/state/object.h"

/* `object` may be NULL: the handle is then all that is known. */
void object_write(struct json *json, struct value handle, const struct object *object);
