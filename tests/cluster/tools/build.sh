#!/usr/bin/env bash
# Builds the programs of the local cluster from the module beside this file,
# once, and prints the folder that holds them.
#
#   build.sh [GROUP...]   clients, control-plane or node (default: all three)
#
#   KERF_CACHE        where to keep them (default: ~/.cache/kerf)
#   KERF_CLUSTER_BIN  a folder of ready programs; only missing ones are built
set -euo pipefail

given=${KERF_CLUSTER_BIN:-}
if [[ -n $given ]]; then
  [[ -d $given ]] || { echo "KERF_CLUSTER_BIN=$given is not a folder" >&2; exit 1; }
  given=$(cd "$given" && pwd)
fi
cache=${KERF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/kerf}
mkdir -p "$cache"
cache=$(cd "$cache" && pwd)
cd "$(dirname "$0")"

# group, program, package
programs="
control-plane etcd                    go.etcd.io/etcd/server/v3
control-plane kube-apiserver          k8s.io/kubernetes/cmd/kube-apiserver
control-plane kube-controller-manager k8s.io/kubernetes/cmd/kube-controller-manager
control-plane kube-scheduler          k8s.io/kubernetes/cmd/kube-scheduler
clients       kubectl                 k8s.io/kubernetes/cmd/kubectl
clients       helm                    helm.sh/helm/v4/cmd/helm
node          kubelet                 k8s.io/kubernetes/cmd/kubelet
node          containerd              github.com/containerd/containerd/v2/cmd/containerd
node          containerd-shim-runc-v2 github.com/containerd/containerd/v2/cmd/containerd-shim-runc-v2
node          ctr                     github.com/containerd/containerd/v2/cmd/ctr
node          runc                    github.com/opencontainers/runc
node          runc-unconfined         ./runc-unconfined
node          ptp                     github.com/containernetworking/plugins/plugins/main/ptp
node          loopback                github.com/containernetworking/plugins/plugins/main/loopback
node          host-local              github.com/containernetworking/plugins/plugins/ipam/host-local
"
(($#)) || set -- control-plane clients node
for group; do
  [[ $group =~ ^(clients|control-plane|node)$ ]] || { echo "no group \"$group\": use clients, control-plane or node" >&2; exit 1; }
done

seccomp=
if pkg-config --exists libseccomp 2>/dev/null; then seccomp=seccomp; fi

digest() { sha256sum | cut -c1-12; }

built=$cache/tools-$(cat go.mod runc-unconfined/main.go | digest)
bin=$cache/bin-$(digest <<<"$built $given $seccomp")

# source_of PROGRAM prints where the program is, or will be once built.
source_of() {
  if [[ -n $given && -x $given/$1 ]]; then
    echo "$given/$1"
  elif [[ $1 == runc ]]; then
    echo "$built/runc${seccomp:+-seccomp}"
  else
    echo "$built/$1"
  fi
}

# go_build CGO TAGS PACKAGE... has the flags of Kerf's own build, so a library
# that both use is compiled once.
go_build() {
  local version major minor stamp=k8s.io/component-base/version
  version=$(awk '$1 == "k8s.io/kubernetes" { print $2 }' go.mod)
  IFS=. read -r major minor _ <<<"${version#v}"
  GOFLAGS="$(go env GOFLAGS) $(<../../../.goflags)" GOGC=400 GOMEMLIMIT=2GiB CGO_ENABLED=$1 \
    go build -tags "netgo,osusergo,$2" -o "$built/partial/" \
    -ldflags "-s -w -X $stamp.gitVersion=$version -X $stamp.gitMajor=$major -X $stamp.gitMinor=$minor" "${@:3}" \
    2> >(grep -v '^go: downloading ' >&2)
}

# build_group GROUP uses one go command, which links a program while it compiles the next.
build_group() {
  local group program package missing=() packages=()
  while read -r group program package; do
    [[ $group == "$1" && ! -x $(source_of "$program") ]] || continue
    missing+=("$program")
    [[ $program == runc ]] || packages+=("$package")
  done <<<"$programs"
  ((${#missing[@]})) || return 0
  echo "Building, once: ${missing[*]}" >&2
  ((${#packages[@]} == 0)) || go_build 0 no_btrfs,no_devmapper,no_zfs "${packages[@]}"
  for program in "${missing[@]}"; do
    case $program in
      runc) go_build 1 "$seccomp" github.com/opencontainers/runc ;;
      etcd) mv "$built/partial/server" "$built/partial/etcd" ;;
    esac
    mv "$built/partial/$program" "$(source_of "$program")"
  done
}

mkdir -p "$built/partial" "$bin"
exec 9>"$built/lock"
flock 9
for wanted; do
  build_group "$wanted"
  while read -r group program _; do
    # A running cluster may be using the link.
    if [[ $group == "$wanted" && ! -e $bin/$program ]]; then ln -sfn "$(source_of "$program")" "$bin/$program"; fi
  done <<<"$programs"
done
echo "$bin"
