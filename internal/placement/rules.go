package placement

import (
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

func tolerates(tolerations []resourceapi.DeviceToleration, taints []resourceapi.DeviceTaint) bool {
	return !slices.ContainsFunc(taints, func(taint resourceapi.DeviceTaint) bool {
		blocks := taint.Effect == resourceapi.DeviceTaintEffectNoSchedule || taint.Effect == resourceapi.DeviceTaintEffectNoExecute
		return blocks && !slices.ContainsFunc(tolerations, func(toleration resourceapi.DeviceToleration) bool {
			return resourceclaim.ToleratesTaint(toleration, taint)
		})
	})
}

func (s *search) shareOn(o *option, device int) gpu.Share {
	amount := o.Amount
	if s.stock {
		amount.MemoryPercent = 0
	}
	return s.pool.Devices[device].ShareFor(amount)
}

// freeFor is what an option may still take of a GPU. Admin access is for
// looking at GPUs that are in use, so to it nothing is booked.
func (s *search) freeFor(o *option, device int) gpu.Share {
	if o.Admin && !s.stock {
		return s.pool.Devices[device].Total
	}
	return s.pool.Devices[device].Bookable.Minus(s.booked[device])
}

func (s *search) hasRoom(o *option, device int) bool {
	share := s.shareOn(o, device)
	return share.Within(s.pool.Devices[device].Total) && share.Within(s.freeFor(o, device)) && s.keepsCoreRules(o, device)
}

func (s *search) keepsCoreRules(o *option, device int) bool {
	return s.stock || o.Admin || s.pool.Devices[device].KeepsCoreRules(s.shareOn(o, device), s.booked[device])
}

// agreesWithPicks holds a GPU against those picked for the same claim.
func (s *search) agreesWithPicks(o *option, device int) bool {
	constraints := s.claims[o.claim].Constraints()
	for _, i := range o.Constraints {
		name := ptr.Deref(constraints[i].MatchAttribute, ptr.Deref(constraints[i].DistinctAttribute, ""))
		own, found := s.attribute(device, name)
		if !found {
			return false
		}
		for _, p := range s.picks {
			if p.option.claim == o.claim && slices.Contains(p.option.Constraints, i) {
				if other, _ := s.attribute(p.device, name); sameValue(own, other) != (constraints[i].MatchAttribute != nil) {
					return false
				}
			}
		}
	}
	if s.stock || o.MinLink == (gpu.Link{}) {
		return true
	}
	return !slices.ContainsFunc(s.picks, func(p pick) bool {
		return p.option.claim == o.claim && p.device != device &&
			s.linkScore(p.device, device) < min(o.MinLink.Score(), p.option.MinLink.Score())
	})
}

func (s *search) attribute(device int, name resourceapi.FullyQualifiedName) (resourceapi.DeviceAttribute, bool) {
	attributes := s.pool.Devices[device].Attributes
	value, found := attributes[resourceapi.QualifiedName(name)]
	if short, ours := strings.CutPrefix(string(name), v1alpha1.DriverName+"/"); ours && !found {
		value, found = attributes[resourceapi.QualifiedName(short)]
	}
	return value, found
}

func sameValue(a, b resourceapi.DeviceAttribute) bool {
	return ptr.Equal(a.StringValue, b.StringValue) && ptr.Equal(a.IntValue, b.IntValue) &&
		ptr.Equal(a.BoolValue, b.BoolValue) && ptr.Equal(a.VersionValue, b.VersionValue)
}
