#!/bin/sh
# Names all that `make demo`, `make cluster` or `make test` needs and can't provide, each with
# its fix, before anything is built. It is plain sh, since even bash or Go may be missing.
#
#   check.sh demo|cluster|test
set -u
goal=$1
here=$(cd "$(dirname "$0")" && pwd)
cache=${KERF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/kerf}
temporary=${TMPDIR:-/tmp}
failed=

lacks() {
  printf 'error: %s\n  fix: %s\n' "$1" "$2" >&2
  failed=1
}

leaves_out() {
  if [ -n "${KERF_SKIP_NOTHING:-}" ]; then lacks "KERF_SKIP_NOTHING is set, and $1" "$2"; else printf 'note: %s\n  fix: %s\n' "$1" "$2" >&2; fi
}

has() { command -v "$1" >/dev/null; }

install_hint() { echo "apt-get install $1, or dnf install ${2:-$1}"; }

check_arguments() {
  if [ -n "${KERF_CLUSTER_BIN:-}" ] && [ ! -d "$KERF_CLUSTER_BIN" ]; then
    lacks "KERF_CLUSTER_BIN=$KERF_CLUSTER_BIN is not a folder" "name a folder of ready programs, or unset it"
  fi
  [ "$goal" = cluster ] || return 0
  if [ -z "${FLEET:-}" ]; then
    lacks "FLEET is missing" "make cluster FLEET=demo/fleet.yaml"
  elif [ ! -f "$FLEET" ] || [ ! -r "$FLEET" ]; then
    lacks "FLEET=$FLEET is no file that can be read" "name a Fleet, like demo/fleet.yaml"
  fi
  case ${KUBELET:-1} in
    0 | 1) ;;
    *) lacks "KUBELET=$KUBELET is neither 0 nor 1" "write KUBELET=0 to have every node simulated" ;;
  esac
}

check_programs() {
  for need in bash:bash flock:util-linux sha256sum:coreutils cmp:diffutils find:findutils awk:gawk sed:sed grep:grep; do
    has "${need%:*}" || lacks "${need%:*} is not on the PATH" "$(install_hint "${need#*:}")"
  done
}

check_go() {
  while read -r word wanted; do [ "$word" = go ] && break; done <"$here/../../go.mod"
  if ! has go && [ -n "${SUDO_USER:-}" ]; then
    lacks "go is not on sudo's PATH" "sudo env \"PATH=\$PATH\" make $goal"
  elif ! has go; then
    lacks "go is not on the PATH" "install Go $wanted or later from https://go.dev/dl"
  # An older Go that may fetch a newer one does so here.
  elif ! answer=$(cd "$here/../.." && go list -m 2>&1); then
    lacks "Kerf needs Go $wanted, and this Go says: $answer" "install Go $wanted or later from https://go.dev/dl"
  fi
}

compiles() { ${CC:-cc} -x c - -o "$work/program" "$@" >/dev/null 2>&1; }

# check_compiler fails if no C program can be built and run.
check_compiler() {
  compiler=${CC:-cc}
  if ! has "${compiler%% *}"; then
    lacks "there is no C compiler ($compiler)" "$(install_hint 'gcc libc6-dev' 'gcc glibc-devel glibc-static')"
  elif ! printf '#include <stdio.h>\n#include <linux/types.h>\nint main(void) { return 0; }\n' | compiles; then
    lacks "$compiler can't build a program: the headers of libc or Linux are missing" "$(install_hint libc6-dev glibc-devel)"
  elif ! "$work/program" 2>/dev/null; then
    lacks "programs in $temporary can't run; is it mounted noexec?" "set TMPDIR to another folder"
  elif ! printf '#include <stdio.h>\nint main(void) { return !__GLIBC__; }\n' | compiles; then
    lacks "$compiler does not use glibc, which the limiter needs" "use a system with glibc, like Debian or Fedora"
  else
    echo 'int main(void) { return 0; }' | compiles -static || lacks "there is no static libc" "$(install_hint libc6-dev glibc-static)"
    return 0
  fi
  return 1
}

# check_space adds up the GiB that are needed on each file system.
check_space() {
  has go && has awk || return 0
  needs="1 TMPDIR $temporary"
  set -- "$cache"/tools-*/kube-apiserver
  if [ ! -x "$1" ] && [ ! -x "${KERF_CLUSTER_BIN:-/nowhere}/kube-apiserver" ]; then
    needs="3 TMPDIR $temporary
1 KERF_CACHE $cache
5 GOCACHE $(go env GOCACHE 2>/dev/null)
2 GOMODCACHE $(go env GOMODCACHE 2>/dev/null)"
  fi
  echo "$needs" | while read -r gibibytes variable folder; do
    while [ ! -d "$folder" ]; do folder=$(dirname "$folder"); done
    df -Pk "$folder" | awk -v need="$gibibytes" -v variable="$variable" 'NR == 2 { print $6, $4, need, variable }'
  done | awk '{ free[$1] = $2 / 1048576; need[$1] += $3; names[$1] = names[$1] " " $4 }
    END { for (mount in need) if (free[mount] < need[mount]) printf "%s %.1f %d%s\n", mount, free[mount], need[mount], names[mount] }' >"$work/short"
  while read -r mount free need variables; do
    lacks "$mount has $free GiB free, and needs $need" "make room, or point these elsewhere: $variables"
  done <"$work/short"
}

check_folders() {
  if ! mkdir -p "$cache" 2>/dev/null || [ ! -w "$cache" ]; then
    lacks "$cache can't be written" "set KERF_CACHE to another folder"
  fi
  if [ -e "$here/../../bin" ] && [ ! -w "$here/../../bin" ]; then
    lacks "bin/ belongs to another user" "sudo make clean"
  fi
  # A socket's whole path may have 107 bytes.
  [ ${#temporary} -le 70 ] || lacks "TMPDIR is too long for the cluster's sockets" "set TMPDIR to a path of at most 70 characters"
  [ -n "$containers" ] || return 0
  for folder in "$(cd "$here/../.." && pwd -P)" "$cache" "$temporary"; do
    case $folder/ in
      /run/* | /dev/shm/* | /var/lib/* | /var/log/*)
        lacks "the cluster's own mounts would hide $folder" "keep the source tree, KERF_CACHE and TMPDIR out of /run, /dev/shm, /var/lib and /var/log" ;;
    esac
  done
}

check_kernel() {
  if ! compiles <"$here/c/kernel.c" || ! "$work/program" "$work" $containers >"$work/refused"; then
    lacks "tests/preflight/c/kernel.c can't be built and run" "$(install_hint linux-libc-dev kernel-headers)"
    return
  fi
  while read -r feature why; do
    case $feature in
      namespaces)
        if [ "$(id -u)" = 0 ]; then
          lacks "root may not make namespaces here ($why)" "in a container, start it with --privileged"
        else
          lacks "this user may not make user namespaces ($why)" "sudo env \"PATH=\$PATH\" make $goal"
        fi ;;
      overlayfs) lacks "containerd needs overlayfs ($why)" "modprobe overlay$or_none" ;;
      veth) lacks "pods need veth devices ($why)" "modprobe veth$or_none" ;;
      mknod) lacks "simulated GPUs need device nodes ($why)" "in a container, start it with --privileged$or_none" ;;
      kmsg) lacks "the kubelet needs /dev/kmsg ($why)" "in a container, start it with --privileged$or_none" ;;
    esac
  done <"$work/refused"
}

check_cgroups() {
  root=/sys/fs/cgroup
  for controller in cpu cpuset memory pids; do
    folder=$root/$controller
    if [ -f $root/cgroup.controllers ] && grep -qw $controller $root/cgroup.controllers; then folder=$root; fi
    if [ ! -d "$folder" ]; then
      lacks "the kubelet needs the cgroup controller $controller" "boot with cgroup_enable=$controller, and mount it in $root$or_none"
    elif [ ! -w "$folder" ]; then
      lacks "$folder is read-only" "in a container, start it with --privileged$or_none"
      return
    fi
  done
}

check_optional() {
  has micromamba || leaves_out "the tests with CUDA's own files, an old glibc and Prometheus are left out" \
    "install micromamba (https://mamba.readthedocs.io)"
  { has busybox && has musl-gcc; } || leaves_out "the tests in busybox and musl images are left out" "apt-get install busybox musl-tools"
  { has aarch64-linux-gnu-gcc && has qemu-aarch64; } || leaves_out "the tests on arm64 are left out" \
    "apt-get install gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user"
  [ -z "$containers" ] || pkg-config --exists libseccomp 2>/dev/null || leaves_out "the tests under seccomp profiles are left out" \
    "apt-get install libseccomp-dev pkg-config"
}

if [ "$(uname -s)" != Linux ]; then
  lacks "this needs Linux" "use a Linux machine, or see docs/kind.md"
  exit 1
fi
if ! work=$(mktemp -d "$temporary/kerf-preflight-XXXXXX" 2>/dev/null); then
  lacks "$temporary can't be written" "set TMPDIR to another folder"
  exit 1
fi
trap 'rm -rf "$work"' EXIT

containers=containers
or_none="; or run without root, and so without containers"
if [ "$goal" = cluster ] && [ "${KUBELET:-}" = 0 ]; then
  containers=
elif [ "$(id -u)" != 0 ]; then
  containers=
  leaves_out "without root, nodes are simulated and no container runs" "sudo env \"PATH=\$PATH\" make $goal"
fi

check_arguments
check_programs
check_go
check_folders
check_space
if check_compiler; then check_kernel; fi
if [ -n "$containers" ]; then check_cgroups; fi
if [ "$goal" = test ]; then check_optional; fi
[ -z "$failed" ]
