#!/usr/bin/env bash
# Starts a kind cluster named kerf with a Fleet's simulated GPUs, and installs Kerf.
# UNTESTED: it has never been run with Docker or kind. See docs/kind.md.
#
#   deployments/kind/up.sh [FLEET [HELM ARGUMENTS...]]
set -euo pipefail

checkout=$(cd "$(dirname "$0")/../.." && pwd)
fleet=${1:-$checkout/demo/fleet.yaml}
[ $# -eq 0 ] || shift
driver_root=/var/lib/kerf-simulated

fail() {
	echo "up.sh: $*" >&2
	exit 1
}

[ -f "$fleet" ] || fail "$fleet is no file; name a Fleet, like demo/mixed-fleet.yaml"
for tool in docker kind helm; do
	command -v $tool >/dev/null || fail "install $tool first"
done
if kind get clusters 2>/dev/null | grep -qx kerf; then
	fail "the cluster kerf exists; remove it with: kind delete cluster --name kerf"
fi

files=$(mktemp -d)
trap 'rm -rf "$files"' EXIT

# The build runs in a container, so it is for Linux on the laptop's own architecture.
docker run --rm --interactive --volume "$checkout:/checkout:ro" --volume kerf-build-cache:/cache \
	--env GOMODCACHE=/cache/modules --env GOCACHE=/cache/build \
	"golang:$(sed -n 's/^go //p' "$checkout/go.mod")" bash -euo pipefail -c '
		cat >/tmp/fleet.yaml
		mkdir /build && cd /build
		tar -c -C /checkout --exclude=./bin --exclude=./.git . | tar -x
		make kind-files FLEET=/tmp/fleet.yaml >&2
		tar -c -C bin/kind .' <"$fleet" | tar -xf - -C "$files"

kind create cluster --name kerf --config "$files/kind.yaml" --wait 5m ${KIND_IMAGE:+--image "$KIND_IMAGE"}
for root in "$files"/roots/*.tar; do
	docker exec --interactive "kerf-$(basename "$root" .tar)" sh -c "mkdir -p $driver_root && tar -xp -C $driver_root" <"$root"
done
for image in "$files"/*-image.tar; do
	kind load image-archive --name kerf "$image"
done
helm install kerf "$checkout/deployments/helm/kerf" --kube-context kind-kerf --namespace kerf-system --create-namespace --wait \
	--set "driverRoot=$driver_root,sysfsRoot=$driver_root/sys,image.pullPolicy=Never" "$@"
