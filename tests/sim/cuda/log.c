/* The error log that drivers keep from 12.9 on. Its lines and limits are those of releases 575 and 595. */
#include "cuda/driver.h"

#include <time.h>

enum {
    FIRST_VERSION = 12090,
    KEPT_LINES = 100,
    LINE_SIZE = 256
};

static const char SOME_OVERWRITTEN[] =
    "Log buffer has rolled over since the previous dump. The oldest messages will be missing\n";
static const char SOME_LEFT_OUT[] =
    "The provided buffer is not large enough to hold all messages. Some messages will be missing\n";

/* A call may fail with or without the driver's lock, so the log has its own. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char lines[KEPT_LINES][LINE_SIZE];
static CUlogIterator line_count;

static struct CUlogsCallbackEntry_st {
    CUlogsCallback function;
    void *data;
} listeners[16];

static void copy_to_log_file(const char *line) {
    const char *path = getenv("CUDA_LOG_FILE");
    if (!path)
        return;
    FILE *standard = strcmp(path, "stdout") == 0 ? stdout : strcmp(path, "stderr") == 0 ? stderr : NULL;
    FILE *file = standard ? standard : fopen(path, "ae");
    if (!file)
        return;
    fputs(line, file);
    standard ? fflush(file) : fclose(file);
}

static void keep(const char *message) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    LOCKED(&lock);
    char *line = lines[line_count++ % KEPT_LINES];
    snprintf(line, LINE_SIZE, "[%02ld:%02ld:%02ld.%03ld][%lu][CUDA][E] %.190s\n", now.tv_sec / 3600 % 24,
             now.tv_sec / 60 % 60, now.tv_sec % 60, now.tv_nsec / 1000000, pthread_self(), message);
    copy_to_log_file(line);
}

static struct CUlogsCallbackEntry_st listener_at(size_t index) {
    LOCKED(&lock);
    return listeners[index];
}

static void write_line(const char *message) {
    keep(message);
    for (size_t i = 0; i < COUNT_OF(listeners); i++) {
        const struct CUlogsCallbackEntry_st listener = listener_at(i);
        if (listener.function)
            SIM_CALL_BACK("cuda-call-in-log-callback",
                          listener.function(listener.data, CU_LOG_LEVEL_ERROR, (char *)message, strlen(message)));
    }
}

void log_failure(CUresult status, const char *reason) {
    if (status == CUDA_ERROR_NOT_READY || driver_version() < FIRST_VERSION)
        return;
    if (reason)
        write_line(reason);
    char message[LINE_SIZE];
    const char *name = status_name(status);
    snprintf(message, sizeof message, "Returning %d (%s) from %s", status, name ? name : "unknown",
             sim_thread.function);
    write_line(message);
}

CUresult cuLogsCurrent(CUlogIterator *iterator, unsigned flags) {
    API_CALL();
    REQUIRE(iterator);
    LOCKED(&lock);
    *iterator = line_count;
    return CUDA_SUCCESS;
}

/* Writes the newest lines that fit in `room` bytes, or returns false if none does. */
static bool dump(CUlogIterator *iterator, FILE *file, size_t room) {
    LOCKED(&lock);
    const CUlogIterator wanted = iterator ? MIN(*iterator, line_count) : 0,
                        oldest = MAX(wanted, line_count - MIN(line_count, KEPT_LINES));
    size_t length = oldest > wanted ? strlen(SOME_OVERWRITTEN) : 0;
    const char *notice = length ? SOME_OVERWRITTEN : "";
    for (CUlogIterator i = oldest; i < line_count; i++)
        length += strlen(lines[i % KEPT_LINES]);
    if (length > room) {
        length += strlen(SOME_LEFT_OUT) - strlen(notice);
        notice = SOME_LEFT_OUT;
    }
    CUlogIterator first = oldest;
    while (length > room && first < line_count)
        length -= strlen(lines[first++ % KEPT_LINES]);
    if (first > oldest && first == line_count)
        return false;
    fputs(notice, file);
    for (CUlogIterator i = first; i < line_count; i++)
        fputs(lines[i % KEPT_LINES], file);
    SET_OPTIONAL(iterator, line_count);
    return true;
}

CUresult cuLogsDumpToMemory(CUlogIterator *iterator, char *buffer, size_t *size, unsigned flags) {
    API_CALL();
    REQUIRE(buffer && size && *size);
    *buffer = '\0';
    FILE *file = fmemopen(buffer, *size, "w");
    if (!file)
        return fail(CUDA_ERROR_OUT_OF_MEMORY, NULL);
    const bool fits = dump(iterator, file, *size - 1);
    fclose(file);
    *size = strlen(buffer);
    return fits ? CUDA_SUCCESS
                : fail(CUDA_ERROR_INVALID_VALUE, "Provided buffer is not large enough to write any logs to");
}

CUresult cuLogsDumpToFile(CUlogIterator *iterator, const char *path, unsigned flags) {
    API_CALL();
    FILE *file = path ? fopen(path, "we") : NULL;
    REQUIRE(file);
    dump(iterator, file, SIZE_MAX);
    fclose(file);
    return CUDA_SUCCESS;
}

static CUlogsCallbackHandle add_listener(CUlogsCallback function, void *data) {
    LOCKED(&lock);
    for (size_t i = 0; i < COUNT_OF(listeners); i++)
        if (!listeners[i].function) {
            listeners[i] = (struct CUlogsCallbackEntry_st){function, data};
            return &listeners[i];
        }
    return NULL;
}

CUresult cuLogsRegisterCallback(CUlogsCallback function, void *data, CUlogsCallbackHandle *handle) {
    API_CALL();
    REQUIRE(function);
    CUlogsCallbackHandle added = add_listener(function, data);
    SET_OPTIONAL(handle, added);
    return added ? CUDA_SUCCESS : fail(CUDA_ERROR_OUT_OF_MEMORY, NULL);
}

CUresult cuLogsUnregisterCallback(CUlogsCallbackHandle handle) {
    API_CALL();
    REQUIRE(handle);
    LOCKED(&lock);
    handle->function = NULL;
    return CUDA_SUCCESS;
}

static void free_lock_in_child(void) {
    pthread_mutex_init(&lock, NULL);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, free_lock_in_child);
}
