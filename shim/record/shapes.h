/*
 * A hash of all that makes two calls the same operation: their numbers, and the content of their descriptors. The shim
 * never learns what the shape is. The hash ties dropped calls to a kept one, and sampled times to the calls like them.
 */
#pragma once

#include "shim/base/peek.h"
#include "shim/record/lane.h"

/* Of the lane's innermost call. 0 if it names an object that is not known. */
uint64_t shape_of_call(const struct lane *lane);

/* For a call whose function `shapes_objects`: a destruction as it begins, and any other once it has succeeded. */
void shapes_follow(const struct lane *lane, struct peek_cache *cache);
