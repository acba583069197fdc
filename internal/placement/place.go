package placement

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/catalog"
	"github.com/kerf-gpu/kerf/internal/links"
	"github.com/kerf-gpu/kerf/internal/nodefit"
)

// Place picks a node for the pod, and GPUs for those of its claims that are
// Kerf's and have none. It books nothing. The error says why the pod must wait,
// unless it is an InvalidError.
func (c *Cluster) Place(ask Ask) (*Decision, error) {
	wish, err := c.Read(ask)
	if err != nil {
		return nil, err
	}
	return c.Grant(wish)
}

// Grant is Place, for an ask that has been read.
func (c *Cluster) Grant(wish *Wish) (*Decision, error) {
	if node := c.NodeOf(wish.Pod.UID); node != "" {
		defer c.SetPod(wish.Pod, node)
		c.SetPod(wish.Pod, "")
	}
	c.catchUp()
	sites, err := c.sitesFor(wish)
	if err != nil {
		return nil, err
	}
	if len(sites) > 1 {
		wish.keepTables(c.tables)
	}
	s := scan{cluster: c, screen: screen{Wish: wish, budget: catalog.NewBudget()}}
	if err := s.addChecks(); err != nil {
		return nil, err
	}
	return s.run(sites)
}

// MightFit is false only if the pod can't go to that node. It is much quicker than Grant.
func (c *Cluster) MightFit(wish *Wish, node string) bool {
	c.catchUp()
	at, pod := c.sites.byName[node], wish.Pod
	if at == nil || (pod.Spec.NodeName != "" && pod.Spec.NodeName != node) {
		return false
	}
	if c.NodeOf(pod.UID) != "" {
		return true
	}
	c.glance.Wish, c.glance.budget = wish, catalog.NewBudget()
	if _, reason := c.admission(wish, at); reason != "" {
		return false
	}
	fits, err := c.glance.pass(at, nil)
	return fits || err != nil
}

func (c *Cluster) sitesFor(wish *Wish) ([]*site, error) {
	names := wish.Only
	if name := wish.Pod.Spec.NodeName; name != "" {
		if c.sites.byName[name] == nil {
			return nil, fmt.Errorf("node %q does not exist", name)
		}
		if names == nil || slices.Contains(names, name) {
			names = []string{name}
		} else {
			names = []string{}
		}
	}
	if names == nil {
		return c.sites.all, nil
	}
	sites := make([]*site, 0, len(names))
	for _, name := range names {
		if s := c.sites.byName[name]; s != nil {
			sites = append(sites, s)
		}
	}
	return sites, nil
}

// verdictOn readies a site, and holds it against the pod's fixed rules.
func (c *Cluster) verdictOn(wish *Wish, at *site) (preference int64, refusal string) {
	if at.outlook != c.likely.outlook {
		c.revalue(at)
	}
	// No scheduler sees a pod that has its node. The kubelet judges it.
	if wish.Pod.Spec.NodeName != "" {
		return 0, ""
	}
	verdict, _ := wish.verdicts.at(at, nil)
	return verdict.Preference, verdict.Refusal
}

// admission also holds the site against the pod's needs.
func (c *Cluster) admission(wish *Wish, at *site) (preference int64, refusal string) {
	if preference, refusal = c.verdictOn(wish, at); refusal == "" && wish.Pod.Spec.NodeName == "" {
		refusal = at.room.Lacks(wish.room)
	}
	return preference, refusal
}

// scan is one decision. It screens every site, and searches only those that
// would be the best so far.
type scan struct {
	screen
	cluster *Cluster
	checks  []nodefit.Check
	// foreignCheck is costly, so it comes last.
	foreignCheck nodefit.Check
	prefers      func(*corev1.Node) int64

	// searched has the outcomes by all that a search depends on.
	searched map[uint64]outcome
	gaveUp   int
}

type outcome struct {
	refusal   string
	fallbacks uint64
	links     links.Quality
}

func (s *scan) addChecks() (err error) {
	c, pod := s.cluster, s.Pod
	if s.checks = pinChecks(s.Claims); pod.Spec.NodeName != "" {
		return nil
	}
	usual, err := c.Checks(pod, c.resourcesFromDevices())
	if err != nil {
		return err
	}
	s.checks, s.prefers = append(s.checks, usual...), c.Preference(pod)
	if len(s.Avoid) > 0 {
		s.checks = append(s.checks, func(node *corev1.Node) string {
			if s.Avoid[node.Name] {
				return "turned down by the scheduler a moment ago"
			}
			return ""
		})
	}
	if len(s.foreign) > 0 {
		s.foreignCheck, err = c.foreignCheck(s.foreign)
	}
	return err
}

func (s *scan) run(sites []*site) (*Decision, error) {
	var best *site
	var bestRank rank
	var refused refusal
	var rivals rivals
	for _, at := range sites {
		var r rank
		fits, err := s.rankSite(at, &r)
		if err != nil {
			return nil, err
		}
		if fits && (best == nil || r.beats(&bestRank)) {
			if fits = s.confirm(at, &r); fits && (best == nil || r.beats(&bestRank)) {
				best, bestRank = at, r
			}
		}
		if fits {
			rivals.add(&r)
		} else if best == nil {
			refused.add(at, &s.short)
		}
	}
	if best == nil {
		return nil, refused.err(s.Wish)
	}
	found := newSearch(s.Wish, best, stepsPerNode)
	if !found.run() {
		// It was a short search that confirmed the site, and that lists fewer sets.
		if found = newSearch(s.Wish, best, stepsWhenTired); !found.run() {
			return nil, errors.New(tooManyWays)
		}
	}
	return found.decision(rivals, &bestRank), nil
}

func (s *scan) rankSite(at *site, r *rank) (bool, error) {
	var reason string
	if r.preference, reason = s.cluster.admission(s.Wish, at); reason == "" && len(s.checks) > 0 {
		reason = nodefit.FirstRefusal(s.checks, at.node)
	}
	if reason != "" {
		s.short = shortage{cause: cause{text: reason}}
		return false, nil
	}
	if len(s.Avoid) > 0 {
		_, r.triedBefore = s.Avoid[at.node.Name]
	}
	if s.prefers != nil {
		r.preference += s.prefers(at.node)
	}
	return s.pass(at, r)
}

// confirm does the costly checks on a site that passed the screen, and corrects its rank.
func (s *scan) confirm(at *site, r *rank) bool {
	var reason string
	if !s.plain {
		found := s.search(at)
		if reason, r.fallbacks = found.refusal, found.fallbacks; s.policy == v1alpha1.PolicyTopology {
			r.links = found.links
		}
	}
	if reason == "" && s.foreignCheck != nil {
		reason = s.foreignCheck(at.node)
	}
	s.short = shortage{cause: cause{text: reason}}
	return reason == ""
}

func (s *scan) search(at *site) outcome {
	key := at.state
	if at.tainted {
		key = hashOn(key, at.version)
	}
	for _, n := range s.needs {
		for _, o := range n.options {
			selected, _ := o.selections.at(at, s.budget)
			key = hashOn(key, selected.hash)
			for _, r := range o.rules {
				key = hashOn(key, at.groupedBy(r.attribute).hash)
			}
		}
	}
	if known, found := s.searched[key]; found {
		return known
	}
	steps := stepsPerNode
	if s.gaveUp >= tiredAfter {
		steps = stepsWhenTired
	}
	attempt, result := newSearch(s.Wish, at, steps), outcome{refusal: unmetTogether}
	if attempt.run() {
		result = outcome{fallbacks: attempt.fallbacks(), links: at.links.Rate(attempt.devices())}
	} else if attempt.steps <= 0 {
		result.refusal = tooManyWays
		s.gaveUp++
	}
	if s.searched == nil {
		s.searched = map[uint64]outcome{}
	}
	s.searched[key] = result
	return result
}
