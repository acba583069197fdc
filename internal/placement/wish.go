package placement

import (
	"cmp"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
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
	// Only has the nodes to look at. Nil means all.
	Only []string
	// Selector is a CEL selector that all the pod's GPUs must also match.
	Selector string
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

// Wish is an Ask that has been read, for a pod that is tried often. It holds
// until the pod, its claims or their classes change. Avoid and Only may be edited.
type Wish struct {
	Ask
	room     nodefit.Room
	verdicts *table[nodefit.Verdict]
	// policy chooses the node.
	policy  v1alpha1.Policy
	claims  []wanted
	foreign []*resourceapi.ResourceClaim
	needs   []need
	// plain means that a node which passes the screen surely has the GPUs.
	plain bool
}

// wanted is one of Kerf's claims that has no allocation yet.
type wanted struct {
	object *resourceapi.ResourceClaim
	*demand.Claim
}

// need is one request.
type need struct{ options []*option }

// option is one way to meet a need.
type option struct {
	*demand.Option
	claim int
	// rules are the claim's constraints that apply.
	rules      []rule
	policy     v1alpha1.Policy
	stock      bool
	selections *table[selection]
	// last spares working out the terms again for GPUs of the same kind.
	last terms
}

// Read reads an ask. Its errors are those of Place.
func (c *Cluster) Read(ask Ask) (*Wish, error) {
	w := &Wish{Ask: ask, room: nodefit.Needs(ask.Pod), verdicts: c.tables.verdictsOf(nodefit.FixedRules(ask.Pod))}
	for _, claim := range ask.Claims {
		if claim.Status.Allocation != nil {
			continue
		}
		read, err := demand.Read(&claim.Spec, "spec", c.catalog)
		switch _, missing := errors.AsType[*demand.MissingClassError](err); {
		case missing:
			return nil, fmt.Errorf("claim %q: %w", claim.Name, err)
		case err != nil:
			return nil, &InvalidError{claim.Name, err}
		case read == nil:
			w.foreign = append(w.foreign, claim)
		default:
			c.addClaim(w, wanted{claim, read})
		}
	}
	w.policy = cmp.Or(w.policy, c.policy)
	w.plain = len(w.needs) <= 1 && !w.anyOption(func(o *option) bool { return o.All || o.tiesGPUs() })
	return w, nil
}

func (c *Cluster) addClaim(w *Wish, claim wanted) {
	for _, request := range claim.Requests {
		var next need
		for i := range request.Options {
			spec := &request.Options[i]
			if w.Selector != "" {
				spec.Selectors = append(spec.Selectors, w.Selector)
			}
			next.options = append(next.options, &option{
				Option: spec, claim: len(w.claims), rules: rulesOf(claim.Claim, spec), policy: cmp.Or(spec.Policy, c.policy),
				stock: w.Stock, selections: c.tables.selectionsOf(spec.Selectors),
			})
			w.policy = cmp.Or(w.policy, spec.NodePolicy, spec.Policy)
		}
		w.needs = append(w.needs, next)
	}
	w.claims = append(w.claims, claim)
}

func (w *Wish) anyOption(holds func(*option) bool) bool {
	for _, n := range w.needs {
		for _, o := range n.options {
			if holds(o) {
				return true
			}
		}
	}
	return false
}

// keepTables has the answers kept again, if they were dropped while the wish waited.
func (w *Wish) keepTables(t tables) {
	w.verdicts = t.verdicts.keep(w.verdicts)
	for _, n := range w.needs {
		for _, o := range n.options {
			o.selections = t.selections.keep(o.selections)
		}
	}
}
