#!/usr/bin/env bash
# Runs the demo's first steps as on a machine that has only what the README asks for. In a
# mount namespace of its own, it hides the files of the Debian packages below. It needs root.
set -euo pipefail
cd "$(dirname "$0")/../.."

optional=(libseccomp-dev pkg-config pkgconf pkgconf-bin busybox 'musl*' 'clang*' '*aarch64-linux-gnu' qemu-user git 'python3*minimal')

if [[ ${1:-} != inside ]]; then
  work=$(mktemp -d)
  trap 'rmdir "$work"' EXIT
  unshare --mount --propagation private tests/preflight/bare-demo.sh inside "$work"
  exit
fi
work=$2
mount -t tmpfs tmpfs "$work"

# In an overlay's upper folder, a device 0:0 hides the file of its name.
packages=$({ dpkg-query -W -f '${db:Status-Status} ${binary:Package}\n' "${optional[@]}" 2>/dev/null || true; } | sed -n 's/^installed //p')
for package in $packages; do dpkg -L "$package"; done | sed -E 's,^/(bin|lib)/,/usr/\1/,' | sort -u |
  { grep -E '^/usr/(bin/|include/|lib/.*(seccomp|\.pc$))' || true; } | while read -r file; do
  if [[ ! -d $file ]]; then mkdir -p "$work/upper${file%/*}" && mknod "$work/upper$file" c 0 0; fi
done
for folder in /usr/bin /usr/include /usr/lib; do
  mkdir -p "$work/upper$folder" "$work/work$folder"
  mount -t overlay overlay -o "lowerdir=$folder,upperdir=$work/upper$folder,workdir=$work/work$folder" "$folder"
done
PATH=$(go env GOROOT)/bin:/usr/bin
unset KERF_CLUSTER_BIN

fail() { echo "bare-demo: $*" >&2; exit 1; }
for program in pkg-config busybox musl-gcc clang aarch64-linux-gnu-gcc qemu-aarch64 git python3 micromamba; do
  [[ ! -x $(type -P $program) ]] || fail "$program is not hidden"
done
! cc -E - <<<'#include <seccomp.h>' &>/dev/null || fail "seccomp.h is not hidden"

make --no-print-directory demo STEPS=3 | tee "$work/output"
for proof in 'runc was built without libseccomp' 'all four pods go on working'; do
  grep -qF "$proof" "$work/output" || fail "the demo did not say \"$proof\""
done
