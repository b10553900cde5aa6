#include "shim/device/lt_log.h"

#include "shim/base/settings.h"
#include "shim/bind/library.h"
#include "shim/device/reasons.h"
#include "shim/device/versions.h"

enum {
    MASK_ERRORS = 1
};

/* Only handed back to cuBLASLt, whose log goes there by default. */
extern struct _IO_FILE *stdout; /* NOLINT(bugprone-reserved-identifier) */

static struct lock lock;
static const struct library *heard;
static bool is_settled;

static void on_error(int level, const char *function, const char *message) {
    (void)level, (void)function;
    if (message)
        reasons_offer(span_of(message));
}

/* With a file it prints each error, callback or not. So errors are on only while there is no file. */
static bool set_logger(const struct library *library, bool is_on) {
    int (*set_file)(void *) = library_function(library, "cublasLtLoggerSetFile");
    int (*set_callback)(void *) = library_function(library, "cublasLtLoggerSetCallback");
    int (*set_mask)(int) = library_function(library, "cublasLtLoggerSetMask");
    if (!set_file || !set_callback || !set_mask)
        return false;
    set_mask(0);
    if (set_file(is_on ? NULL : stdout) != 0)
        return false;
    set_callback(is_on ? on_error : NULL);
    if (is_on)
        set_mask(MASK_ERRORS);
    return true;
}

void lt_log_listen(const struct library *library) {
    if (LOAD(is_settled))
        return;
    lock_take(&lock);
    if (!EXCHANGE(is_settled, true) && !library_is_logging(FAMILY_CUBLASLT) && !environment_get("CUBLASLT_LOG_FILE") &&
        set_logger(library, true))
        heard = library;
    lock_release(&lock);
}

static void give_way(const struct call *call) {
    (void)call;
    lock_take(&lock);
    STORE(is_settled, true);
    if (heard)
        set_logger(heard, false);
    heard = NULL;
    lock_release(&lock);
}

const struct observer lt_logger_observer = {
    .names = "cublasLtLogger* cublasLoggerConfigure cublasSetLoggerCallback", .essential = true, .before = give_way};
