// Tries what the local cluster needs of the kernel, in namespaces that end with
// it, and prints the name and the error of each thing that fails.
//
//   kernel FOLDER [containers]    FOLDER is an empty folder to mount on
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/if_link.h>
#include <linux/rtnetlink.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

static int works(const char *name, int failed) {
    if (failed)
        printf("%s %s\n", name, strerror(errno));
    return !failed;
}

static int add_veth(void) {
    struct {
        struct nlmsghdr header;
        struct ifinfomsg link;
        struct rtattr info, kind;
        char name[4];
    } request = {
        .header = {.nlmsg_len = sizeof request, .nlmsg_type = RTM_NEWLINK, .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE},
        .info = {RTA_LENGTH(RTA_LENGTH(4)), IFLA_LINKINFO},
        .kind = {RTA_LENGTH(4), IFLA_INFO_KIND},
        .name = {'v', 'e', 't', 'h'},
    };
    struct {
        struct nlmsghdr header;
        struct nlmsgerr answer;
    } reply;
    int route = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
    if (route < 0 || send(route, &request, sizeof request, 0) < 0 || recv(route, &reply, sizeof reply, 0) < 0)
        return -1;
    errno = -reply.answer.error;
    return reply.answer.error;
}

static void try_containers(const char *folder) {
    if (!works("namespaces", mount("tmpfs", folder, "tmpfs", 0, NULL) || chdir(folder)))
        return;
    works("overlayfs", mkdir("lower", 0700) || mkdir("upper", 0700) || mkdir("work", 0700) || mkdir("merged", 0700) ||
                           mount("overlay", "merged", "overlay", 0, "lowerdir=lower,upperdir=upper,workdir=work"));
    works("mknod", mknod("null", S_IFCHR | 0600, makedev(1, 3)));
    works("veth", add_veth());
    works("kmsg", open("/dev/kmsg", O_RDONLY) < 0);
}

int main(int count, char **args) {
    int namespaces = CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUTS | CLONE_NEWIPC;
    if (count < 2)
        return 2;
    if (!works("namespaces", unshare(namespaces | (geteuid() ? CLONE_NEWUSER : 0))))
        return 0;
    // Only a child is in the new PID namespace.
    int child = fork(), status;
    if (child != 0)
        return child < 0 || waitpid(child, &status, 0) < 0 || status != 0;
    // Nothing may be mounted until the mounts are cut off from the host's.
    if (works("namespaces", mount("", "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
                                mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL)) && count > 2)
        try_containers(args[1]);
    return 0;
}
