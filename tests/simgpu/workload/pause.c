// Waits to be stopped: the pod sandbox, and a program with no dynamic loader.
#include <signal.h>
#include <unistd.h>

static void stop(int signal_number) {
    (void)signal_number;
    _exit(0);
}

int main(void) {
    signal(SIGTERM, stop);
    signal(SIGCHLD, SIG_IGN);
    for (;;)
        pause();
}
