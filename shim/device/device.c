#include "shim/device/device.h"

#include "shim/device/algorithms.h"
#include "shim/device/cards.h"
#include "shim/device/compiler_log.h"
#include "shim/device/cudnn_message.h"
#include "shim/device/driver.h"
#include "shim/device/facts.h"
#include "shim/device/kernels.h"
#include "shim/device/lt_log.h"
#include "shim/device/memory.h"
#include "shim/device/peers.h"
#include "shim/device/pointers.h"
#include "shim/device/readings.h"
#include "shim/device/state.h"
#include "shim/device/versions.h"
#include "shim/device/windows.h"
#include "shim/record/objects.h"

void device_add_observers(void) {
    observer_add(&initialisation_observer);
    observer_add(&version_observer);
    observer_add(&current_device_observer);
    observer_add(&memory_observer);
    observer_add(&window_observer);
    observer_add(&handle_stream_observer);
    observer_add(&kernel_name_observer);
    observer_add(&launch_observer);
    observer_add(&pointer_observer);
    observer_add(&graph_update_observer);
    observer_add(&peer_observer);
    observer_add(&plan_observer);
    observer_add(&lt_algorithm_observer);
    observer_add(&cudnn_message_observer);
    observer_add(&lt_logger_observer);
    observer_add(&linker_observer);
}

void device_libraries_changed(void) {
    driver_find_functions();
}

void device_before_first_call(const struct function *function) {
    if (function && function->library->family == FAMILY_CUBLASLT)
        lt_log_listen(function->library);
}

void device_thread_ends(struct thread *thread) {
    text_close(&device_state(thread)->reason);
    text_close(&device_state(thread)->cudnn_message);
}

void device_after_fork(void) {
    cards_after_fork();
    device_forget_failures();
    facts_after_fork();
    memory_after_fork();
    kernels_after_fork();
    readings_after_fork();
    algorithms_after_fork();
}
