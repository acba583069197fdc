package quota

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/translate"
)

// limit is one entry of a quota's spec.hard.
type limit struct {
	name corev1.ResourceName
	// measure is a key of usage.
	measure string
	hard    int64
	// elsewhere is what Kubernetes counts: pods that still use the old plugin.
	elsewhere int64
}

var measures = map[string]string{
	translate.GPU: gpus, translate.VolcanoGPU: gpus, translate.SharedGPU: translate.SharedGPU,
	translate.HAMiMemory: memory, translate.VolcanoMemory: memory, translate.AliyunMemory: memory,
	translate.HAMiCores: cores, translate.VolcanoCores: cores,
}

func readLimits(quota *corev1.ResourceQuota) []limit {
	var limits []limit
	for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
		resourceName := strings.TrimPrefix(strings.TrimPrefix(string(name), "requests."), "limits.")
		measure := measures[resourceName]
		if strings.HasPrefix(resourceName, translate.MIGPrefix) {
			measure = resourceName
		}
		if measure != "" {
			limits = append(limits, limit{name, measure, read(resourceName, quota.Spec.Hard[name]), read(resourceName, quota.Status.Used[name])})
		}
	}
	return limits
}

const (
	// A team may well have a million MiB, so more is needed to mean bytes.
	decimalBytesFrom = 1_000_000_000
	// unlimited is small enough to convert and add without overflow.
	unlimited = 1 << 50
)

// read gives memory in MiB, from a number in the resource's unit or a size like 40Gi.
func read(resourceName string, value resource.Quantity) int64 {
	if value.CmpInt64(unlimited) >= 0 {
		return unlimited
	}
	switch number := value.Value(); {
	case measures[resourceName] != memory:
		return number
	case number >= decimalBytesFrom || (number >= gpu.Mi && value.Format == resource.BinarySI):
		return number / gpu.Mi
	case resourceName == translate.AliyunMemory:
		return number * 1024
	default:
		return number
	}
}
