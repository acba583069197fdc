package gpu

import (
	"slices"
	"strings"
)

// Instance is a part of a card in MIG mode.
type Instance struct {
	UUID string
	// Profile is like 1g.5gb.
	Profile string
	// GPUInstance and ComputeInstance are the driver's IDs.
	GPUInstance, ComputeInstance int
	MemoryMi                     int64
	Multiprocessors              int
	Sharing                      Sharing
}

// ProfileInNames is a profile as the names of resources and labels have it.
func ProfileInNames(profile string) string { return strings.ReplaceAll(profile, "+", ".") }

// Device is what a claim can be given: a MIG instance, or a whole card, which
// is described as an instance with no profile.
type Device struct {
	Instance
	Card GPU
}

// IsInstance reports whether the device is a MIG instance.
func (d Device) IsInstance() bool { return d.Profile != "" }

// Devices returns the card or its instances, and never both.
func (g GPU) Devices() []Device {
	if !g.InMIGMode {
		return []Device{{Instance{UUID: g.UUID, MemoryMi: g.MemoryMi, Multiprocessors: g.Multiprocessors, Sharing: g.Sharing}, g}}
	}
	var devices []Device
	for _, instance := range g.Instances {
		// The limiter never runs on an instance.
		if instance.Sharing.Mode == Limiter {
			instance.Sharing.Mode = MIG
		}
		devices = append(devices, Device{instance, g})
	}
	return devices
}

// Devices returns the devices of all the cards.
func (m Machine) Devices() []Device {
	var devices []Device
	for _, card := range m.GPUs {
		devices = append(devices, card.Devices()...)
	}
	return devices
}

// Shared returns a copy in which each device is shared as choose says.
func (m Machine) Shared(choose func(Device) Sharing) Machine {
	m.GPUs = slices.Clone(m.GPUs)
	for i := range m.GPUs {
		card := &m.GPUs[i]
		card.Instances = slices.Clone(card.Instances)
		for j, device := range card.Devices() {
			if device.IsInstance() {
				card.Instances[j].Sharing = choose(device)
			} else {
				card.Sharing = choose(device)
			}
		}
	}
	return m
}
