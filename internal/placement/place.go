package placement

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/catalog"
	"github.com/kerf-gpu/kerf/internal/demand"
	"github.com/kerf-gpu/kerf/internal/nodefit"
)

// Ask is a pod to place.
type Ask struct {
	Pod *corev1.Pod
	// Claims are all the pod's claims, each once. Allocated ones pin it.
	Claims []*resourceapi.ResourceClaim
	// Avoid has nodes to keep off (true), or to try last (false).
	Avoid map[string]bool
	// Stock asks what the stock allocator would do: it knows nothing of
	// GPUConfig or of Kerf's rules.
	Stock bool
}

// InvalidError is a fault in a claim, which no amount of waiting mends.
type InvalidError struct {
	Claim string
	Err   error
}

func (e *InvalidError) Error() string { return fmt.Sprintf("claim %q: %v", e.Claim, e.Err) }
func (e *InvalidError) Unwrap() error { return e.Err }

// wanted is one of Kerf's claims that has no allocation yet.
type wanted struct {
	object *resourceapi.ResourceClaim
	*demand.Claim
}

// Place picks a node for the pod, and GPUs for those of its claims that are
// Kerf's and have none. It books nothing. The error says why the pod must wait,
// unless it is an InvalidError.
func (c *Cluster) Place(ask Ask) (*Decision, error) {
	defer c.SetPod(ask.Pod, c.NodeOf(ask.Pod.UID))
	c.SetPod(ask.Pod, "")

	claims, foreign, err := c.readClaims(ask.Claims)
	if err != nil {
		return nil, err
	}
	checks, err := c.checks(ask, foreign)
	if err != nil {
		return nil, err
	}
	nodes := c.Nodes()
	if name := ask.Pod.Spec.NodeName; name != "" {
		if nodes = []*corev1.Node{c.Node(name)}; nodes[0] == nil {
			return nil, fmt.Errorf("node %q does not exist", name)
		}
	}
	return c.best(ask, claims, nodes, checks)
}

func (c *Cluster) readClaims(all []*resourceapi.ResourceClaim) (ours []wanted, foreign []*resourceapi.ResourceClaim, err error) {
	for _, claim := range all {
		if claim.Status.Allocation != nil {
			continue
		}
		read, err := demand.Read(&claim.Spec, "spec", c.catalog)
		switch _, missing := errors.AsType[*demand.MissingClassError](err); {
		case missing:
			return nil, nil, fmt.Errorf("claim %q: %w", claim.Name, err)
		case err != nil:
			return nil, nil, &InvalidError{claim.Name, err}
		case read == nil:
			foreign = append(foreign, claim)
		default:
			ours = append(ours, wanted{claim, read})
		}
	}
	return ours, foreign, nil
}

func (c *Cluster) checks(ask Ask, foreign []*resourceapi.ResourceClaim) ([]nodefit.Check, error) {
	checks := pinChecks(ask.Claims)
	// No scheduler sees a pod that has its node. The kubelet judges it.
	if ask.Pod.Spec.NodeName != "" {
		return checks, nil
	}
	usual, err := c.Checks(ask.Pod, c.resourcesFromDevices())
	if err != nil {
		return nil, err
	}
	checks = append(checks, usual...)
	checks = append(checks, func(node *corev1.Node) string {
		if ask.Avoid[node.Name] {
			return "turned down by the scheduler a moment ago"
		}
		return ""
	})
	if len(foreign) == 0 {
		return checks, nil
	}
	others, err := c.foreignCheck(foreign)
	return append(checks, others), err
}

func (c *Cluster) best(ask Ask, claims []wanted, nodes []*corev1.Node, checks []nodefit.Check) (*Decision, error) {
	var best *search
	var bestRank []int64
	var refusal refusal
	shared := &effort{selectors: catalog.NewBudget()}
	prefers := nodefit.Preference(ask.Pod)
	for _, node := range nodes {
		if reason := firstReason(checks, node); reason != "" {
			refusal.add(shortage{reason: reason})
			continue
		}
		s, err := c.newSearch(node.Name, claims, ask.Stock, shared)
		if err != nil {
			return nil, err
		}
		if short, ok := s.run(); !ok {
			refusal.add(short)
			continue
		}
		var triedBefore int64
		if _, tried := ask.Avoid[node.Name]; tried {
			triedBefore = 1
		}
		rank := slices.Concat([]int64{triedBefore}, s.fallbacks(), []int64{-prefers(node)}, s.policyRank())
		if best == nil || slices.Compare(rank, bestRank) < 0 {
			best, bestRank = s, rank
		}
	}
	if best == nil {
		return nil, refusal.err()
	}
	return best.decision(), nil
}

func firstReason(checks []nodefit.Check, node *corev1.Node) string {
	for _, check := range checks {
		if reason := check(node); reason != "" {
			return reason
		}
	}
	return ""
}
