/* Sends the process a signal that it has had before. */
#pragma once

#include <signal.h>

/* To the calling thread, with these details where the kernel allows it. */
void signal_send_to_self(int number, const siginfo_t *info);

/* Makes a signal that has been delivered pending again, for the thread or the process as it was sent. */
void signal_send_again(const siginfo_t *info);
