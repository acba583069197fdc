// nvidia-cuda-mps-control, with its server built in. It admits clients, and runs
// none of their work.
#include <dlfcn.h>
#include <err.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "mps.h"

static int pass_on_commands(void) {
    char line[MPS_LINE], answer[MPS_LINE];
    while (fgets(line, sizeof line, stdin)) {
        if (!mps_ask(line, answer))
            errx(1, "Cannot find MPS control daemon process");
        fputs(answer, stdout);
    }
    return 0;
}

// The server is a CUDA program too, and no client of its own.
static void start_cuda(void) {
    void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
    int (*init)(unsigned) = cuda ? dlsym(cuda, "cuInit") : NULL;
    if (!init || init(0) != 0)
        errx(1, "the server can't start CUDA: %s", init ? "no device" : dlerror());
}

static int listen_for_clients(void) {
    struct sockaddr_un address = mps_address();
    int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || chmod(address.sun_path, 0777) || listen(listener, 64))
        err(1, "%s", address.sun_path);
    return listener;
}

// Without multiuser, only the first client's user is served.
static int serve(bool multiuser) {
    char shared_memory[] = "/dev/shm/simulated-mps.XXXXXX";
    signal(SIGPIPE, SIG_IGN);
    start_cuda();
    if (fchmod(mkstemp(shared_memory), 0666))
        err(1, "%s", shared_memory);
    uid_t owner = (uid_t)-1;
    for (int listener = listen_for_clients(), client; (client = accept(listener, NULL, NULL)) >= 0; close(client)) {
        char request[MPS_LINE] = {0};
        struct ucred peer;
        if (read(client, request, sizeof request - 1) <= 0 || getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}))
            continue;
        if (strcmp(request, "quit\n") == 0)
            break;
        if (strcmp(request, MPS_JOIN) == 0) {
            owner = multiuser || owner == (uid_t)-1 ? peer.uid : owner;
            dprintf(client, "%s", owner == peer.uid ? shared_memory : "no");
        } else {
            dprintf(client, strcmp(request, "get_default_active_thread_percentage\n") == 0 ? "100.0\n" : "Invalid command\n");
        }
    }
    return unlink(shared_memory) || unlink(mps_address().sun_path);
}

int main(int count, char **arguments) {
    if (count == 1)
        return pass_on_commands();
    bool multiuser = count == 3 && strcmp(arguments[2], "-multiuser-server") == 0;
    if (strcmp(arguments[1], "-f") == 0 && (count == 2 || multiuser))
        return serve(multiuser);
    puts("Usage: nvidia-cuda-mps-control [-f [-multiuser-server]]");
    return strcmp(arguments[1], "-h") != 0;
}
