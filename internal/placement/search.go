package placement

import (
	"iter"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/catalog"
	"github.com/kerf-gpu/kerf/internal/demand"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/slice"
)

// Fitting several requests is bin packing, so the search is bounded. After a
// few nodes have used up stepsPerNode, the rest get stepsWhenTired.
const (
	stepsPerNode   = 200_000
	stepsWhenTired = 2_000
	tiredAfter     = 3
	// Above the 12,870 ways to take 8 of 16 GPUs.
	maxRankedSets = 13_000
)

// effort is what the searches of one decision share.
type effort struct {
	selectors *catalog.Budget
	gaveUp    int
}

// search finds GPUs for all of a pod's requests on one node, by backtracking.
type search struct {
	node   string
	pool   slice.Pool
	claims []wanted
	needs  []need
	stock  bool
	policy v1alpha1.Policy
	effort *effort

	steps  int
	booked []gpu.Share
	picks  []pick
	// chosen has the option that meets each need so far.
	chosen []int
}

// need is one request.
type need struct {
	claim   int
	options []option
}

// option is a demand.Option as it stands on this node.
type option struct {
	*demand.Option
	claim int
	count int
	// selected has the positions in the pool of the GPUs that the selectors
	// match, and tolerated those of them with no taint in the way.
	selected, tolerated []int
}

type pick struct {
	option *option
	device int
	share  gpu.Share
}

func (c *Cluster) newSearch(node string, claims []wanted, stock bool, shared *effort) (*search, error) {
	s := &search{node: node, claims: claims, stock: stock, policy: c.policy, effort: shared, steps: stepsPerNode}
	if shared.gaveUp >= tiredAfter {
		s.steps = stepsWhenTired
	}
	pool := c.catalog.Pool(node)
	if pool == nil {
		return s, nil
	}
	s.pool = pool.Pool
	for _, device := range pool.Devices {
		s.booked = append(s.booked, c.booked[deviceID{node, device.Name}])
	}
	for i, claim := range claims {
		for _, request := range claim.Requests {
			next := need{claim: i}
			for j := range request.Options {
				matches, err := pool.Match(request.Options[j].Selectors, shared.selectors)
				if err != nil {
					return nil, &InvalidError{claim.object.Name, err}
				}
				next.options = append(next.options, s.newOption(&request.Options[j], i, matches))
			}
			s.needs = append(s.needs, next)
		}
	}
	return s, nil
}

func (s *search) newOption(spec *demand.Option, claim int, matches []bool) option {
	o := option{Option: spec, claim: claim, count: spec.Count}
	for i, device := range s.pool.Devices {
		// As upstream, All passes over GPUs that are too small even when empty.
		if !matches[i] || (o.All && !s.shareOn(&o, i).Within(device.Total)) {
			continue
		}
		o.selected = append(o.selected, i)
		if tolerates(o.Tolerations, device.Taints) {
			o.tolerated = append(o.tolerated, i)
		}
	}
	if o.All {
		o.count = max(len(o.selected), 1)
	}
	return o
}

// run leaves its result in picks, or says what is short.
func (s *search) run() (shortage, bool) {
	if len(s.claims) > 0 && len(s.pool.Devices) == 0 {
		return shortage{reason: "no GPUs"}, false
	}
	if short, found := s.plainShortage(); found {
		return short, false
	}
	if s.meet(0) {
		return shortage{}, true
	}
	if s.steps <= 0 {
		s.effort.gaveUp++
		return shortage{reason: "too many ways to combine the requests; simplify the claim"}, false
	}
	return s.combinedShortage(), false
}

// meet finds GPUs for the needs from position at on.
func (s *search) meet(at int) bool {
	if at == len(s.needs) {
		return true
	}
	for i := range s.needs[at].options {
		o := &s.needs[at].options[i]
		if s.picksOf(o.claim)+o.count > resourceapi.AllocationResultsMaxSize {
			continue
		}
		s.chosen = append(s.chosen[:at], i)
		for _, set := range s.rankedSets(o) {
			if s.steps -= len(set); s.steps <= 0 {
				return false
			}
			for _, device := range set {
				s.take(o, device)
			}
			if s.meet(at + 1) {
				return true
			}
			for range set {
				s.untake()
			}
		}
	}
	return false
}

func (s *search) picksOf(claim int) int {
	count := 0
	for _, p := range s.picks {
		if p.option.claim == claim {
			count++
		}
	}
	return count
}

func (s *search) take(o *option, device int) {
	var share gpu.Share
	if !o.Admin || s.stock {
		share = s.shareOn(o, device)
	}
	s.picks = append(s.picks, pick{o, device, share})
	s.booked[device] = s.booked[device].Plus(share)
}

func (s *search) untake() {
	last := s.picks[len(s.picks)-1]
	s.picks = s.picks[:len(s.picks)-1]
	s.booked[last.device] = s.booked[last.device].Minus(last.share)
}

// rankedSets lists the sets of GPUs that can meet an option now, best first.
func (s *search) rankedSets(o *option) [][]int {
	candidates := slices.DeleteFunc(slices.Clone(o.tolerated), func(device int) bool { return !s.hasRoom(o, device) })
	s.orderByPolicy(o, candidates)
	if o.count == 1 {
		candidates = s.withoutTwins(candidates)
	}
	var sets [][]int
	for set := range s.sets(o, candidates, nil) {
		// Listing stops while there are still steps left to use what it found.
		if sets = append(sets, slices.Clone(set)); len(sets) == maxRankedSets || s.steps < stepsWhenTired/2 {
			break
		}
	}
	if o.count > 1 {
		s.orderByLinks(sets)
	}
	return sets
}

// sets yields every way to complete set from the candidates.
func (s *search) sets(o *option, candidates, set []int) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		if len(set) == o.count {
			yield(set)
			return
		}
		for i := 0; len(set)+len(candidates)-i >= o.count && s.steps > 0; i++ {
			s.steps--
			if !s.agreesWithPicks(o, candidates[i]) {
				continue
			}
			more := true
			s.take(o, candidates[i])
			for complete := range s.sets(o, candidates[i+1:], append(set, candidates[i])) {
				if more = yield(complete); !more {
					break
				}
			}
			s.untake()
			if !more {
				return
			}
		}
	}
}

// withoutTwins keeps one of each group of GPUs that no request can tell apart:
// what fails on one fails on all of them.
func (s *search) withoutTwins(candidates []int) []int {
	if len(s.needs) == 1 || s.anyOption(func(o *option) bool { return len(o.Constraints) > 0 || o.MinLink != gpu.Link{} }) {
		return candidates
	}
	var kept []int
	for _, a := range candidates {
		twin := func(b int) bool {
			return s.booked[a] == s.booked[b] && s.pool.Devices[a].Total == s.pool.Devices[b].Total &&
				!s.anyOption(func(o *option) bool { return slices.Contains(o.tolerated, a) != slices.Contains(o.tolerated, b) })
		}
		if !slices.ContainsFunc(kept, twin) {
			kept = append(kept, a)
		}
	}
	return kept
}

func (s *search) anyOption(holds func(*option) bool) bool {
	for _, n := range s.needs {
		for i := range n.options {
			if holds(&n.options[i]) {
				return true
			}
		}
	}
	return false
}
