package placement

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// shortage is why one node was turned down.
type shortage struct {
	reason string
	// detail words the figures of the node that came closest, the one with
	// the most on offer.
	detail  func() string
	onOffer int64
}

// plainShortage finds what needs no search to see: a request that can't be met
// even alone, or more memory asked for than the node has free.
func (s *search) plainShortage() (shortage, bool) {
	var leastMemory, free int64
	for _, n := range s.needs {
		var short shortage
		least := int64(math.MaxInt64)
		for i := range n.options {
			var found bool
			if short, found = s.optionShortage(&n.options[i]); !found {
				least = min(least, s.leastMemory(&n.options[i]))
			}
		}
		if least == math.MaxInt64 {
			return short, true
		}
		leastMemory += least
	}
	for device := range s.pool.Devices {
		free += s.freeMemory(device)
	}
	return shortage{"not enough GPU memory for all the requests together", func() string {
		return fmt.Sprintf("they need %s, and %s is free", gpu.FormatMi(leastMemory), gpu.FormatMi(free))
	}, free}, leastMemory > free
}

func (s *search) leastMemory(o *option) int64 {
	if o.Admin {
		return 0
	}
	least := int64(math.MaxInt64)
	for _, device := range o.tolerated {
		least = min(least, s.shareOn(o, device).MemoryMi)
	}
	return least * int64(o.count)
}

// parts are the capacities, in the order in which a shortage is looked for.
var parts = []struct {
	name   string
	of     func(gpu.Share) int64
	format func(int64) string
}{
	{"GPU memory", func(s gpu.Share) int64 { return s.MemoryMi }, gpu.FormatMi},
	{"GPU cores", func(s gpu.Share) int64 { return s.Cores }, formatCount},
	{"GPU slots", func(s gpu.Share) int64 { return s.Slots }, formatCount},
}

func formatCount(count int64) string { return fmt.Sprint(count) }

func (s *search) optionShortage(o *option) (shortage, bool) {
	subject := func(reason string) string {
		return fmt.Sprintf("%s for request %q of claim %q", reason, o.Name, s.claims[o.claim].object.Name)
	}
	tooFew := func(reason string, have int) (shortage, bool) {
		return shortage{subject(reason), func() string { return fmt.Sprintf("needs %d, has %d", o.count, have) }, int64(have)}, true
	}
	if len(o.selected) < o.count {
		return tooFew("too few matching GPUs", len(o.selected))
	}
	if len(o.tolerated) < o.count {
		return tooFew("too few untainted GPUs", len(o.tolerated))
	}
	left := slices.Clone(o.tolerated)
	for _, part := range parts {
		var enough []int
		var asked, most int64 = 0, -1
		for _, device := range left {
			wants, free := part.of(s.shareOn(o, device)), max(part.of(s.freeFor(o, device)), 0)
			if wants <= free {
				enough = append(enough, device)
			} else if free > most {
				asked, most = wants, free
			}
		}
		if left = enough; len(left) < o.count {
			return shortage{subject("not enough " + part.name), func() string {
				if o.count == 1 {
					return fmt.Sprintf("needs %s, and the most free on one GPU is %s", part.format(asked), part.format(most))
				}
				return fmt.Sprintf("needs %s on each of %d GPUs, and has it on %d", part.format(asked), o.count, len(enough))
			}, int64(len(enough))<<40 + most}, true
		}
	}
	left = slices.DeleteFunc(left, func(device int) bool { return !s.keepsCoreRules(o, device) })
	switch {
	case len(left) >= o.count:
		return shortage{}, false
	case o.Amount.Cores == gpu.AllCores:
		return tooFew("too few GPUs with no other tenant", len(left))
	}
	return tooFew("too few GPUs with cores left unbooked", len(left))
}

// combinedShortage words a failed search.
func (s *search) combinedShortage() shortage {
	var rules []string
	s.anyOption(func(o *option) bool {
		for _, i := range o.Constraints {
			if constraint := s.claims[o.claim].Constraints()[i]; constraint.MatchAttribute != nil {
				rules = append(rules, "matchAttribute "+string(*constraint.MatchAttribute))
			} else if constraint.DistinctAttribute != nil {
				rules = append(rules, "distinctAttribute "+string(*constraint.DistinctAttribute))
			}
		}
		if o.MinLink != (gpu.Link{}) {
			rules = append(rules, "minLink "+o.MinLink.String())
		}
		return false
	})
	if len(rules) == 0 {
		return shortage{reason: "GPUs for each request, but not for all of them together"}
	}
	slices.Sort(rules)
	return shortage{reason: "no set of free GPUs meets " + strings.Join(slices.Compact(rules), " and ")}
}

// refusal gathers the shortages of all nodes.
type refusal struct{ groups []refusalGroup }

type refusalGroup struct {
	closest shortage
	nodes   int
}

func (r *refusal) add(short shortage) {
	at := slices.IndexFunc(r.groups, func(group refusalGroup) bool { return group.closest.reason == short.reason })
	if at < 0 {
		r.groups = append(r.groups, refusalGroup{short, 1})
		return
	}
	group := &r.groups[at]
	if group.nodes++; short.onOffer > group.closest.onOffer {
		group.closest = short
	}
}

// err puts the GPU shortages first, since events are cut at 1,024 characters.
func (r *refusal) err() error {
	if len(r.groups) == 0 {
		return errors.New("the cluster has no nodes")
	}
	weight := func(group refusalGroup) int {
		if group.closest.detail != nil {
			return math.MaxInt32/2 + group.nodes
		}
		return group.nodes
	}
	slices.SortStableFunc(r.groups, func(a, b refusalGroup) int { return cmp.Compare(weight(b), weight(a)) })
	var lines []string
	for _, group := range r.groups {
		line := fmt.Sprintf("%d nodes: %s", group.nodes, group.closest.reason)
		if group.nodes == 1 {
			line = "1 node: " + group.closest.reason
		}
		if group.closest.detail != nil {
			line += " (" + group.closest.detail() + ")"
		}
		lines = append(lines, line)
	}
	return fmt.Errorf("no node fits. %s", strings.Join(lines, "; "))
}
