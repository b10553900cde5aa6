#include "tools/state/objects.h"

#include "common/varint.h"
#include "tools/state/attribute.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum {
    CREATE,
    SET,
    DESTROY,
    FUNCTION_COUNT,
    PARENT = 0x1000,
    CHILD = 0x2000,
};

#define START ";-;cudnn;int,i32;status;"
static const char *const rows[] = {
    "create" START "create,0;thing,cudnnThing_t *,out,handle",
    "set" START "set,0;thing,cudnnThing_t,value,handle;size,int,value,i32;other,cudnnThing_t,value,handle",
    "destroy" START "destroy,0;thing,const cudnnThing_t,value,handle",
};

static struct function functions[FUNCTION_COUNT];
static struct process process;
static struct objects objects;
static uint64_t last_id;

static int set_up(void **state) {
    (void)state;
    process = (struct process){0};
    last_id = 0;
    for (unsigned i = 0; i < FUNCTION_COUNT; i++) {
        struct row *row = row_parse_function(rows[i]);
        functions[i] = (struct function){.name = row->name,
                                         .index = i,
                                         .role = row->signature->role,
                                         .signature = row->signature,
                                         .catalog = &process.catalog,
                                         .counter = -1,
                                         .row = row};
        *VECTOR_PUSH(process.catalog.functions) = &functions[i];
    }
    objects_init(&objects, &process, (struct interval){INT64_MAX, INT64_MAX});
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    objects_free(&objects);
    for (size_t i = 0; i < FUNCTION_COUNT; i++)
        row_release(functions[i].row);
    free(process.catalog.functions.items);
    return object_memory_used() != 0;
}

/* A creation of handle 0 fails. */
static void make_call(int function, uint64_t handle, uint64_t size, uint64_t other) {
    uint8_t arguments[64] = {0}, outputs[64] = {0};
    uint8_t *end = varint_put(varint_put(varint_put(arguments, handle), size), other);
    memcpy(varint_put(outputs, sizeof handle + 1), &handle, sizeof handle);
    struct call call = {.function = &functions[function],
                        .id = ++last_id,
                        .arguments = {arguments, (size_t)(end - arguments)},
                        .outputs = {outputs, 1 + sizeof handle},
                        .failed = !handle};
    objects_begin_call(&objects, &call);
    objects_end_call(&objects, &call);
}

static void assert_judged(uint64_t handle, enum handle_state expected, uint64_t cause_id) {
    const struct call *cause;
    assert_int_equal(objects_judge(&objects, &functions[DESTROY].signature->parameters[0], handle,
                                   objects_find(&objects, handle, 0), NULL, &cause),
                     expected);
    assert_int_equal(cause ? cause->id : 0, cause_id);
}

static void a_child_is_a_snapshot(void **state) {
    (void)state;
    make_call(CREATE, PARENT, 0, 0);
    make_call(CREATE, CHILD, 0, 0);
    make_call(SET, CHILD, 5, 0);
    make_call(SET, PARENT, 1, CHILD);
    make_call(SET, CHILD, 6, 0);
    make_call(DESTROY, CHILD, 0, 0);
    make_call(CREATE, CHILD, 0, 0);
    const struct object *child = record_child(object_setting(objects_find(&objects, PARENT, 0), "set"), 2, 0);
    assert_int_equal(value_integer(object_argument(child, "size"), -1), 5);
    assert_null(child->destruction);
    assert_int_equal(objects_find(&objects, CHILD, 0)->settings.count, 0);
}

static void handles_are_judged(void **state) {
    (void)state;
    assert_judged(CHILD, HANDLE_NEVER_CREATED, 0);
    make_call(CREATE, PARENT, 0, 0);
    assert_judged(PARENT, HANDLE_LIVE, 0);
    make_call(DESTROY, PARENT, 0, 0);
    assert_judged(PARENT, HANDLE_DESTROYED, 2);
    make_call(CREATE, 0, 0, 0);
    assert_judged(CHILD, HANDLE_FAILED, 3);
    process.file.header.quirks = QUIRK_EMPTY_PAUSES;
    process.was_paused = true;
    process.gaps.paused_until_ns = INT64_MAX;
    assert_judged(PARENT, HANDLE_UNKNOWABLE, 0);
    assert_judged(CHILD, HANDLE_UNKNOWABLE, 0);
}

static void memory_stays_bounded(void **state) {
    (void)state;
    for (uint64_t i = 1; i <= 100000; i++) {
        make_call(SET, PARENT, i, CHILD);
        make_call(SET, CHILD, i, PARENT);
        make_call(CREATE, i << 16, 0, 0);
        make_call(DESTROY, i << 16, 0, 0);
    }
    assert_in_range(object_memory_used(), 1, 16 << 20);
    assert_int_equal(objects.makers[CREATE].live, 0);
    assert_judged(1 << 16, HANDLE_UNKNOWABLE, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_child_is_a_snapshot, set_up, tear_down),
        cmocka_unit_test_setup_teardown(handles_are_judged, set_up, tear_down),
        cmocka_unit_test_setup_teardown(memory_stays_bounded, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
