#include "shim/process/tasks.h"

#include "common/count.h"
#include "shim/base/files.h"
#include "shim/base/pages.h"

#include <sys/syscall.h>

enum {
    MS_PER_CLOCK_TICK = 10,
    LONGEST_PATH = 64,
    LONGEST_STATUS = 640,
};

static struct span read_in(const char *folder, const char *name, struct text content) {
    char buffer[LONGEST_PATH];
    struct text path = text_in(buffer, sizeof buffer);
    text_format(&path, "%s/%s", folder, name);
    file_read(buffer, &content);
    return (struct span){content.bytes, content.length};
}

static bool read_status(const char *folder, struct task *task) {
    enum {
        STATE = 3,
        PARENT = 4,
        USER_TIME = 14,
        SYSTEM_TIME = 15,
        RESIDENT_PAGES = 24
    };
    char line[LONGEST_STATUS];
    *task = (struct task){.id = (uint32_t)span_number(read_in(folder, "stat", text_in(line, sizeof line)))};
    const char *start = strchr(line, '('), *end = strrchr(line, ')');
    if (!start || end <= start || !end[1])
        return false;
    struct text name = text_in(task->name, sizeof task->name);
    text_add(&name, (struct span){start + 1, (size_t)(end - start - 1)});
    struct span rest = span_of(end + 2);
    for (int field = STATE; field <= RESIDENT_PAGES; field++) {
        struct span word = span_cut(&rest, ' ');
        if (field == STATE)
            task->wait = *word.text == 'R'          ? TASK_RUNS
                         : *word.text == 'D'        ? TASK_FILE
                         : strchr("Tt", *word.text) ? TASK_STOPPED
                         : strchr("ZX", *word.text) ? TASK_ENDED
                                                    : TASK_UNKNOWN;
        else if (field == PARENT)
            task->parent = (uint32_t)span_number(word);
        else if (field == USER_TIME || field == SYSTEM_TIME)
            task->cpu_ms += (uint64_t)span_number(word) * MS_PER_CLOCK_TICK;
        else if (field == RESIDENT_PAGES)
            task->resident_bytes = (uint64_t)span_number(word) * page_size();
    }
    return true;
}

/* By the link's text alone: asking a file system that hangs would hang this thread too. */
static enum task_wait wait_for_descriptor(const char *folder, uint64_t descriptor) {
    char path_buffer[LONGEST_PATH], target_buffer[16];
    struct text path = text_in(path_buffer, sizeof path_buffer), target = text_in(target_buffer, sizeof target_buffer);
    text_format(&path, "%s/fd/%lu", folder, descriptor);
    link_read(path.bytes, &target);
    struct span name = span_of(target.bytes);
    return !descriptor || span_starts(name, "/dev/tty") ? TASK_INPUT
           : span_starts(name, "pipe:")                 ? TASK_PIPE
           : span_starts(name, "socket:")               ? TASK_SOCKET
                                                        : TASK_FILE;
}

static enum task_wait wait_in_call(const char *folder, int64_t number, const uint64_t *arguments) {
    switch (number) {
    case SYS_futex:
        return arguments[3] ? TASK_TIMED : TASK_LOCK;
    case SYS_flock:
    case SYS_fcntl:
    case SYS_semop:
    case SYS_semtimedop:
        return TASK_LOCK;
    case SYS_read:
    case SYS_readv:
    case SYS_write:
    case SYS_writev:
        return wait_for_descriptor(folder, arguments[0]);
    case SYS_openat:
        return TASK_FILE;
    case SYS_connect:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_sendto:
    case SYS_sendmsg:
        return TASK_SOCKET;
    case SYS_accept:
    case SYS_accept4:
        return TASK_ACCEPT;
    case SYS_wait4:
    case SYS_waitid:
        return TASK_CHILD;
#ifdef SYS_poll
    case SYS_select:
#endif
    case SYS_pselect6:
        return arguments[0] ? TASK_POLL : TASK_SLEEP;
#ifdef SYS_poll
    case SYS_poll:
    case SYS_epoll_wait:
#endif
    case SYS_ppoll:
    case SYS_epoll_pwait:
        return arguments[1] ? TASK_POLL : TASK_SLEEP;
#ifdef SYS_pause
    case SYS_pause:
#endif
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
        return TASK_SLEEP;
    default:
        return TASK_UNKNOWN;
    }
}

static uint64_t hexadecimal(struct span word) {
    uint64_t value = 0;
    for (size_t i = strlen("0x"); i < word.length; i++)
        value = value << 4 | (uint64_t)(word.text[i] <= '9' ? word.text[i] - '0' : word.text[i] - 'a' + 10);
    return value;
}

/* The file has the call's number, six arguments, and the two registers. Reading it does not disturb the thread. */
static void read_wait(const char *folder, struct task *task) {
    char line[200];
    uint64_t words[8];
    if (task->wait != TASK_UNKNOWN)
        return;
    struct span rest = read_in(folder, "syscall", text_in(line, sizeof line)), number = span_cut(&rest, ' ');
    if (!rest.length || span_number(number) < 0)
        return;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = hexadecimal(span_cut(&rest, i + 1 < COUNT_OF(words) ? ' ' : '\n'));
    task->wait = wait_in_call(folder, span_number(number), words);
    task->stack_pointer = words[6];
    task->program_counter = words[7];
}

bool task_read_thread(uint32_t tid, struct task *task) {
    char buffer[LONGEST_PATH];
    struct text folder = text_in(buffer, sizeof buffer);
    text_format(&folder, "/proc/self/task/%u", tid);
    if (!read_status(buffer, task))
        return false;
    read_wait(buffer, task);
    return true;
}

struct listing {
    struct task *tasks;
    unsigned count, capacity;
    uint32_t root; /* 0 for a list of threads */
};

static bool is_wanted(const struct listing *listing, const struct task *task) {
    if (!listing->root)
        return strcmp(task->name, "gputrace") != 0;
    for (unsigned i = 0; i < listing->count; i++)
        if (listing->tasks[i].id == task->parent)
            return true;
    return task->parent == listing->root;
}

static bool add_task(const char *folder, void *context) {
    struct listing *listing = context;
    struct task *task = &listing->tasks[listing->count];
    char first = strrchr(folder, '/')[1];
    if (first >= '1' && first <= '9' && read_status(folder, task) && is_wanted(listing, task)) {
        read_wait(folder, task);
        listing->count++;
    }
    return listing->count < listing->capacity;
}

unsigned tasks_list_threads(struct task *tasks, unsigned capacity) {
    struct listing listing = {tasks, 0, capacity, 0};
    paths_matching("/proc/self/task/*", add_task, &listing);
    return listing.count;
}

/* Not every kernel lists a process's children. Processes come in the order of their ids, so parents mostly first. */
unsigned tasks_list_descendants(struct task *tasks, unsigned capacity) {
    struct task own;
    if (!read_status("/proc/self", &own))
        return 0;
    struct listing listing = {tasks, 0, capacity, own.id};
    paths_matching("/proc/*", add_task, &listing);
    return listing.count;
}

static uint64_t moved_by(const char *folder) {
    char content[80];
    struct span rest = read_in(folder, "io", text_in(content, sizeof content));
    span_cut(&rest, ' ');
    uint64_t bytes_read = (uint64_t)span_number(span_cut(&rest, ' '));
    return bytes_read + (uint64_t)span_number(rest);
}

uint64_t tasks_bytes_moved(const struct task *descendants, unsigned count) {
    uint64_t own = moved_by("/proc/thread-self"), bytes = moved_by("/proc/self") - own;
    for (unsigned i = 0; i < count; i++) {
        char buffer[LONGEST_PATH];
        struct text folder = text_in(buffer, sizeof buffer);
        text_format(&folder, "/proc/%u", descendants[i].id);
        bytes += moved_by(buffer);
    }
    return bytes;
}
