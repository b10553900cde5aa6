#include "tools/watch/screen.h"

#include "tools/base/alloc.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

enum {
    USUAL_LINES = 24
};

static struct termios saved_modes;
static volatile sig_atomic_t is_open, reads_keys;

static void send_codes(const char *codes) {
    (void)!write(STDOUT_FILENO, codes, strlen(codes));
}

static void take_terminal(void) {
    /* In the background, touching the modes would stop us. */
    reads_keys = tcgetpgrp(STDIN_FILENO) == getpgrp() && tcgetattr(STDIN_FILENO, &saved_modes) == 0;
    struct termios modes = saved_modes;
    modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    modes.c_cc[VMIN] = 1;
    if (reads_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &modes);
    send_codes("\033[?1049h\033[?25l\033[?7l"); /* the other screen, no cursor, no wrapping */
    is_open = true;
}

void screen_close(void) {
    if (!is_open)
        return;
    is_open = false;
    send_codes("\033[0m\033[?7h\033[?25h\033[?1049l");
    if (reads_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &saved_modes);
}

static void on_signal(int number) {
    if (number == SIGWINCH || (number == SIGTSTP && !is_open))
        return;
    screen_close();
    if (number == SIGTSTP) {
        raise(SIGSTOP);
        take_terminal();
        return;
    }
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    raise(number);
}

void screen_open(void) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    atexit(screen_close);
    take_terminal();
}

size_t screen_lines(void) {
    struct winsize size;
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row ? size.ws_row : USUAL_LINES;
}

void screen_draw(struct span frame) {
    for (size_t row = 1, rows = screen_lines(); row <= rows; row++) {
        struct span line = span_cut(&frame, '\n');
        printf("\033[%zuH\033[K%.*s", row, (int)line.length, line.text);
    }
    fflush(stdout);
}

bool screen_wait(int64_t ns) {
    struct pollfd keys = {.fd = reads_keys ? STDIN_FILENO : -1, .events = POLLIN};
    char key;
    if (ppoll(&keys, 1, &(struct timespec){ns / 1000000000, ns % 1000000000}, NULL) <= 0)
        return true;
    return read(STDIN_FILENO, &key, 1) == 1 && key != 'q' && key != 'Q';
}
