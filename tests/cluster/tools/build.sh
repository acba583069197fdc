#!/usr/bin/env bash
# Builds the programs of the local cluster from the pinned modules beside this
# file, once, and prints the folder that holds them.
#
#   KERF_CACHE        where to keep them (default: ~/.cache/kerf)
#   KERF_CLUSTER_BIN  a folder of ready programs; only missing ones are built
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
cache=${KERF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/kerf}
given=${KERF_CLUSTER_BIN:-}
if [[ -n $given ]]; then
  [[ -d $given ]] || { echo "KERF_CLUSTER_BIN=$given is not a folder" >&2; exit 1; }
  given=$(cd "$given" && pwd)
fi

seccomp=
if pkg-config --exists libseccomp 2>/dev/null; then seccomp=seccomp; fi

# program, module folder, rough minutes on two cores, package
programs="
etcd                    etcd       2 go.etcd.io/etcd/server/v3
kube-apiserver          kubernetes 8 k8s.io/kubernetes/cmd/kube-apiserver
kube-controller-manager kubernetes 2 k8s.io/kubernetes/cmd/kube-controller-manager
kube-scheduler          kubernetes 1 k8s.io/kubernetes/cmd/kube-scheduler
kubectl                 kubernetes 2 k8s.io/kubernetes/cmd/kubectl
kubelet                 kubernetes 2 k8s.io/kubernetes/cmd/kubelet
helm                    helm       3 helm.sh/helm/v4/cmd/helm
containerd              runtime    3 github.com/containerd/containerd/v2/cmd/containerd
containerd-shim-runc-v2 runtime    1 github.com/containerd/containerd/v2/cmd/containerd-shim-runc-v2
ctr                     runtime    1 github.com/containerd/containerd/v2/cmd/ctr
runc                    runtime    1 github.com/opencontainers/runc
ptp                     runtime    1 github.com/containernetworking/plugins/plugins/main/ptp
loopback                runtime    1 github.com/containernetworking/plugins/plugins/main/loopback
host-local              runtime    1 github.com/containernetworking/plugins/plugins/ipam/host-local
"

build() {
  local program=$1 module=$2 package=$3 output=$4 cgo=0 tags=no_btrfs,no_devmapper,no_zfs ldflags="-s -w"
  if [[ $program == runc ]]; then cgo=1 tags=$seccomp; fi
  if [[ $module == kubernetes ]]; then
    local version major minor stamp=k8s.io/component-base/version
    version=$(go -C "$here/$module" list -m -f '{{.Version}}' k8s.io/kubernetes)
    IFS=. read -r major minor _ <<<"${version#v}"
    ldflags+=" -X $stamp.gitVersion=$version -X $stamp.gitMajor=$major -X $stamp.gitMinor=$minor"
  fi
  CGO_ENABLED=$cgo go -C "$here/$module" build -trimpath -buildvcs=false -tags "$tags" -ldflags "$ldflags" \
    -o "$output.partial" "$package"
  mv "$output.partial" "$output"
}

digest() { sha256sum | cut -c1-12; }

mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9

bin=$cache/bin-$({ cat "$here"/*/go.mod; echo "$given $seccomp"; } | digest)
mkdir -p "$bin"
total=$(grep -c . <<<"$programs")
step=0
while read -r program module minutes package; do
  [[ -n $program ]] || continue
  step=$((step + 1))
  if [[ -n $given && -x $given/$program ]]; then
    ln -sfn "$given/$program" "$bin/$program"
    continue
  fi
  built=$cache/$module-$(digest <"$here/$module/go.mod")/$program
  [[ $program == runc ]] && built+=${seccomp:+-seccomp}
  if [[ ! -x $built ]]; then
    echo "[$step/$total] building $program once, about $minutes min on two cores" >&2
    mkdir -p "$(dirname "$built")"
    build "$program" "$module" "$package" "$built"
  fi
  ln -sfn "$built" "$bin/$program"
done <<<"$programs"
echo "$bin"
