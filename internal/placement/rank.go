package placement

import (
	"cmp"
	"math"
	"slices"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// Ranks are compared element by element, and the lower one wins.

func (s *search) linkScore(a, b int) int {
	return s.pool.Links.Between(s.pool.Devices[a].Index, s.pool.Devices[b].Index).Score()
}

// linkRank puts the set with the best weakest pair first, then the best sum.
func (s *search) linkRank(set []int) [2]int64 {
	weakest, sum := math.MaxInt32, 0
	for i, a := range set {
		for _, b := range set[:i] {
			if a != b {
				weakest, sum = min(weakest, s.linkScore(a, b)), sum+s.linkScore(a, b)
			}
		}
	}
	return [2]int64{-int64(weakest), -int64(sum)}
}

func (s *search) orderByLinks(sets [][]int) {
	type ranked struct {
		set  []int
		rank [2]int64
	}
	all := make([]ranked, len(sets))
	for i, set := range sets {
		all[i] = ranked{set, s.linkRank(set)}
	}
	slices.SortStableFunc(all, func(a, b ranked) int { return slices.Compare(a.rank[:], b.rank[:]) })
	for i := range all {
		sets[i] = all[i].set
	}
}

func (s *search) connectedness(device int) int64 {
	var sum int64
	for peer := range s.pool.Devices {
		if peer != device {
			sum += int64(s.linkScore(device, peer))
		}
	}
	return sum
}

func (s *search) freeMemory(device int) int64 {
	return max(s.pool.Devices[device].Bookable.MemoryMi-s.booked[device].MemoryMi, 0)
}

func millionths(part, whole int64) int64 { return part * 1_000_000 / max(whole, 1) }

func (s *search) orderByPolicy(o *option, candidates []int) {
	policy := cmp.Or(o.Policy, s.policy)
	rank := func(device int) [2]int64 {
		leftover := s.freeMemory(device) - s.shareOn(o, device).MemoryMi
		switch {
		case policy == v1alpha1.PolicySpread:
			return [2]int64{-millionths(s.freeMemory(device), s.pool.Devices[device].Total.MemoryMi), -leftover}
		case policy == v1alpha1.PolicyTopology && o.count == 1:
			return [2]int64{s.connectedness(device), leftover}
		}
		return [2]int64{leftover, s.pool.Devices[device].Total.MemoryMi}
	}
	slices.SortStableFunc(candidates, func(a, b int) int {
		rankA, rankB := rank(a), rank(b)
		return slices.Compare(rankA[:], rankB[:])
	})
}

// fallbacks ranks a finished search by how far down firstAvailable it went.
func (s *search) fallbacks() []int64 {
	rank := make([]int64, len(s.needs))
	for i := range rank {
		rank[i] = int64(s.chosen[i])
	}
	return rank
}

// policyRank ranks the node of a finished search, by the first policy that one
// of the pod's requests names.
func (s *search) policyRank() []int64 {
	var policy v1alpha1.Policy
	var set []int
	var taken, leftover, pickedTotal, nodeFree, nodeTotal int64
	for _, p := range s.picks {
		policy = cmp.Or(policy, p.option.Policy)
		set = append(set, p.device)
		taken += p.share.MemoryMi
		leftover += s.freeMemory(p.device)
		pickedTotal += s.pool.Devices[p.device].Total.MemoryMi
	}
	for i, device := range s.pool.Devices {
		nodeFree += s.freeMemory(i)
		nodeTotal += device.Total.MemoryMi
	}
	switch cmp.Or(policy, s.policy) {
	case v1alpha1.PolicySpread:
		return []int64{-millionths(nodeFree+taken, nodeTotal), -millionths(leftover, pickedTotal), 0, 0}
	case v1alpha1.PolicyTopology:
		links := s.linkRank(set)
		return []int64{links[0], links[1], leftover, nodeFree}
	default:
		return []int64{leftover, nodeFree, 0, 0}
	}
}
