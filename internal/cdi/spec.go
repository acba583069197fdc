// Package cdi writes the CDI specs that put GPUs and the limiter in containers.
package cdi

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"

	"tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/tenant"
)

const kind = v1alpha1.DriverName + "/share"

// DriverEdits says what a container needs of the NVIDIA driver.
type DriverEdits interface {
	// Common returns the libraries and the device nodes for any GPU.
	Common() (specs.ContainerEdits, error)
	// Device returns the device nodes of one GPU.
	Device(uuid string) (specs.ContainerEdits, error)
}

// DeviceID names the CDI device of a share.
func DeviceID(share tenant.Share) string { return kind + "=" + share.ID }

// Render returns the spec of a claim, with a device for each share.
func Render(claim *tenant.Claim, driver DriverEdits, store *tenant.Store) ([]byte, error) {
	common, err := driver.Common()
	if err != nil {
		return nil, err
	}
	spec := &specs.Spec{Kind: kind, ContainerEdits: common}
	for _, share := range claim.Shares {
		edits, err := driver.Device(share.GPU)
		if err != nil {
			return nil, err
		}
		if share.Limited {
			edits.Mounts = append(edits.Mounts, limiterMounts(claim.UID, share, store)...)
			edits.Env = append(edits.Env, environment(claim, share.GPU)...)
		}
		spec.Devices = append(spec.Devices, specs.Device{Name: share.ID, ContainerEdits: edits})
	}
	if spec.Version, err = specs.MinimumRequiredVersion(spec); err != nil {
		return nil, err
	}
	return json.MarshalIndent(spec, "", " ")
}

// Files are mounted one by one, so a container keeps them if the host loses
// them. LD_PRELOAD stays unset: musl would fail on it, and ignores ld.so.preload.
func limiterMounts(claim string, share tenant.Share, store *tenant.Store) []*specs.Mount {
	bind := func(host, container, access string) *specs.Mount {
		return &specs.Mount{HostPath: host, ContainerPath: container, Options: []string{access, "nosuid", "nodev", "bind"}}
	}
	folder := path.Join(tenant.ContainerShares, share.ID)
	return []*specs.Mount{
		bind(store.LibraryPath(), tenant.ContainerLibrary, "ro"),
		bind(store.PreloadPath(), "/etc/ld.so.preload", "ro"),
		bind(store.LimitsPath(claim, share.ID), path.Join(folder, "limits"), "ro"),
		bind(store.StatePath(claim, share.ID), path.Join(folder, "state"), "rw"),
		bind(store.GPUFolder(share.GPU), path.Join(tenant.ContainerGPUs, share.GPU), "ro"),
	}
}

// environment tells programs what the claim holds of one GPU. The limiter
// doesn't read it.
func environment(claim *tenant.Claim, uuid string) []string {
	var gpus []string
	var memory, cores int64
	for _, share := range claim.Shares {
		if !slices.Contains(gpus, share.GPU) {
			gpus = append(gpus, share.GPU)
		}
		if share.GPU == uuid {
			memory, cores = memory+share.MemoryMi, cores+share.Cores
		}
	}
	position := slices.Index(gpus, uuid)
	return []string{
		fmt.Sprintf("%s_%d=%dm", v1alpha1.EnvMemoryLimit, position, memory),
		fmt.Sprintf("%s_%d=%d", v1alpha1.EnvCoreLimit, position, cores),
	}
}
