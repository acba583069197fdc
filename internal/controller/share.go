package controller

import (
	"encoding/json"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/lru"
)

// Small maps and strings take most of a large cluster's memory, and few of them
// differ. Cached objects are never changed, so they can have them in common.
var sharedMaps, sharedValues = lru.New(1000), lru.New(1000)

// share replaces a map by an equal one that other objects have.
func share[M ~map[K]V, K comparable, V any](m *M) {
	type key struct {
		// Its type keeps maps of different types apart.
		_       *M
		content string
	}
	content, err := json.Marshal(*m)
	if err != nil || len(*m) == 0 {
		return
	}
	if known, found := sharedMaps.Get(key{content: string(content)}); found {
		*m = known.(M)
	} else {
		sharedMaps.Add(key{content: string(content)}, *m)
	}
}

func shareAmounts(claim *resourceapi.ResourceClaim) {
	for _, request := range claim.Spec.Devices.Requests {
		if request.Exactly != nil && request.Exactly.Capacity != nil {
			share(&request.Exactly.Capacity.Requests)
		}
	}
	if allocation := claim.Status.Allocation; allocation != nil {
		for i := range allocation.Devices.Results {
			share(&allocation.Devices.Results[i].ConsumedCapacity)
		}
	}
}

// shared returns a pointer to an equal value that other objects have.
func shared[T comparable](value *T) *T {
	if value == nil {
		return nil
	}
	if known, found := sharedValues.Get(*value); found {
		return known.(*T)
	}
	sharedValues.Add(*value, value)
	return value
}

// shareDevice can't share the map of attributes, which has the UUID, so it shares what is in it.
func shareDevice(device *resourceapi.Device) {
	share(&device.Capacity)
	for name, value := range device.Attributes {
		value.IntValue, value.BoolValue = shared(value.IntValue), shared(value.BoolValue)
		value.StringValue, value.VersionValue = shared(value.StringValue), shared(value.VersionValue)
		// Assigning replaces the key too.
		device.Attributes[*shared(&name)] = value
	}
}
