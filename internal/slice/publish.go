// Package slice converts between GPUs and their form in the DRA API.
package slice

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/deviceattribute"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// DeviceName names the GPU of an index.
func DeviceName(index int) string { return "gpu-" + strconv.Itoa(index) }

// Capacity is all that a GPU offers.
func Capacity(card gpu.GPU, slots int64) gpu.Share {
	return gpu.Share{MemoryMi: card.MemoryMi, Cores: gpu.AllCores, Slots: slots}
}

// Build returns the slices of a node's pool. Each leaves room for taints.
func Build(node string, machine gpu.Machine, slots int64) []*resourceapi.ResourceSlice {
	chunks := slices.Collect(slices.Chunk(devices(machine, slots), resourceapi.ResourceSliceMaxDevicesWithAdvancedFeatures))
	var built []*resourceapi.ResourceSlice
	for i, chunk := range chunks {
		built = append(built, &resourceapi.ResourceSlice{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s-%s-%d", node, v1alpha1.DriverName, i)},
			Spec: resourceapi.ResourceSliceSpec{
				Driver:   v1alpha1.DriverName,
				NodeName: &node,
				Pool:     resourceapi.ResourcePool{Name: node, Generation: 1, ResourceSliceCount: int64(len(chunks))},
				Devices:  chunk,
			},
		})
	}
	return built
}

type attributes = map[resourceapi.QualifiedName]resourceapi.DeviceAttribute

func devices(machine gpu.Machine, slots int64) []resourceapi.Device {
	nvlinkGroups := machine.Groups(func(link gpu.Link) bool { return link.NVLinks > 0 })
	pcieSwitches := machine.Groups(func(link gpu.Link) bool { return link.PCIe >= gpu.PXB })
	var devices []resourceapi.Device
	for i, card := range machine.GPUs {
		capability := card.ComputeCapability
		all := attributes{
			v1alpha1.AttributeUUID:                  text(card.UUID),
			v1alpha1.AttributeIndex:                 number(card.Index),
			v1alpha1.AttributeProductName:           text(cmp.Or(card.Product, "Unknown")),
			v1alpha1.AttributeArchitecture:          text(capability.Architecture()),
			v1alpha1.AttributeCUDAComputeCapability: version(fmt.Sprintf("%d.%d", capability.Major, capability.Minor)),
			v1alpha1.AttributeDriverVersion:         version(machine.DriverVersion),
			v1alpha1.AttributeCUDADriverVersion:     version(machine.CUDADriverVersion),
			v1alpha1.AttributeSharingMode:           text(v1alpha1.SharingModeLimiter),
			v1alpha1.AttributeMultiprocessors:       number(card.Multiprocessors),
			v1alpha1.AttributePCIeGeneration:        number(card.PCIeGeneration),
			v1alpha1.AttributePCIeSwitch:            text(pcieSwitches[i].UUID),
			v1alpha1.AttributeNVLinkCount:           number(card.NVLinks),
			v1alpha1.AttributeNVLinkGroup:           text(nvlinkGroups[i].UUID),
			v1alpha1.AttributeCliqueID:              text(cmp.Or(card.CliqueID, card.UUID)),
			v1alpha1.AttributeLinks:                 text(encodeLinks(machine, card.Index)),
		}
		addStandard(all, card)
		devices = append(devices, resourceapi.Device{
			Name:                     DeviceName(card.Index),
			AllowMultipleAllocations: ptr.To(true),
			Attributes:               all,
			Capacity:                 capacities(Capacity(card, slots)),
		})
	}
	return devices
}

func addStandard(all attributes, card gpu.GPU) {
	if id, err := deviceattribute.GetPCIBusIDAttribute(card.PCIBusID); err == nil {
		all[id.Name] = id.Value
	}
	if card.PCIeRoot != "" {
		all[deviceattribute.StandardDeviceAttributePCIeRoot] = text(card.PCIeRoot)
	}
	if card.NUMANode != nil {
		all[deviceattribute.StandardDeviceAttributeNUMANode] = number(*card.NUMANode)
	}
}

func capacities(total gpu.Share) map[resourceapi.QualifiedName]resourceapi.DeviceCapacity {
	all := Quantities(total)
	omitted := Quantities(gpu.Share{MemoryMi: total.MemoryMi, Slots: 1})
	least := Quantities(gpu.Share{MemoryMi: 1, Slots: 1})
	step := Quantities(gpu.Share{MemoryMi: 1, Cores: 1, Slots: 1})
	capacities := map[resourceapi.QualifiedName]resourceapi.DeviceCapacity{}
	for name, value := range all {
		policy := &resourceapi.CapacityRequestPolicy{Default: ptr.To(omitted[name])}
		if value.Equal(least[name]) {
			// The API server refuses a range with no room for one step.
			policy.ValidValues = []resource.Quantity{value}
		} else {
			policy.ValidRange = &resourceapi.CapacityRequestPolicyRange{Min: ptr.To(least[name]), Step: ptr.To(step[name])}
		}
		capacities[name] = resourceapi.DeviceCapacity{Value: value, RequestPolicy: policy}
	}
	return capacities
}

func text(value string) resourceapi.DeviceAttribute {
	value = strings.ToValidUTF8(value[:min(len(value), resourceapi.DeviceAttributeMaxValueLength)], "")
	return resourceapi.DeviceAttribute{StringValue: &value}
}

func number(value int) resourceapi.DeviceAttribute {
	return resourceapi.DeviceAttribute{IntValue: ptr.To(int64(value))}
}

// version makes semver of 550.54 and 535.104.05, which are not.
func version(dotted string) resourceapi.DeviceAttribute {
	var major, minor, patch uint
	_, _ = fmt.Sscanf(dotted, "%d.%d.%d", &major, &minor, &patch)
	return resourceapi.DeviceAttribute{VersionValue: ptr.To(fmt.Sprintf("%d.%d.%d", major, minor, patch))}
}
