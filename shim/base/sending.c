#include "shim/base/sending.h"

#include "shim/base/process_id.h"

#include <errno.h>
#include <stdbool.h>

/* qemu-user, which has no robust futexes, takes a queued fault for one of its own and aborts. */
static bool is_emulated(void) {
    int saved_errno = errno;
    bool lacks_call = syscall(SYS_get_robust_list, 0, &(void *){0}, &(size_t){0}) != 0 && errno == ENOSYS;
    errno = saved_errno;
    return lacks_call;
}

void signal_send_to_self(int number, const siginfo_t *info) {
    long tid = syscall(SYS_gettid);
    if (is_emulated() || syscall(SYS_rt_tgsigqueueinfo, process_id(), tid, number, info) != 0)
        syscall(SYS_tgkill, process_id(), tid, number);
}

/* Any thread's id stands for its process here, and only with its own may a thread keep the sender's details. */
void signal_send_again(const siginfo_t *info) {
    if (info->si_code == SI_TKILL)
        signal_send_to_self(info->si_signo, info);
    else if (is_emulated() || syscall(SYS_rt_sigqueueinfo, syscall(SYS_gettid), info->si_signo, info) != 0)
        syscall(SYS_kill, process_id(), info->si_signo);
}
