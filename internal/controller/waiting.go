package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/nodefit"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/quota"
	"github.com/kerf-gpu/kerf/internal/slice"
)

const (
	// Waiting pods are woken by events. This catches what those miss.
	resyncInterval = 30 * time.Second
	// Lets a burst of departures cost one pass over the waiting pods.
	wakeInterval = 50 * time.Millisecond
	// A changed reason is told no more often than this, and an unchanged one
	// again before its event expires.
	eventInterval  = 15 * time.Second
	repeatInterval = 30 * time.Minute
	maxEventLength = 1024
)

// waiter is a pod that fits nowhere.
type waiter struct {
	key   types.NamespacedName
	since time.Time
	gated bool
	// invalid means that a claim is at fault, so free GPUs won't help.
	invalid bool
	// overQuota means that more nodes won't help either.
	overQuota   bool
	followsPods bool

	told   string
	toldAt time.Time
}

// wait notes that a pod can't be placed, and tells it why.
func (c *controller) wait(pod *corev1.Pod, why error, now time.Time) *waiter {
	w := c.waiting[pod.UID]
	if w == nil {
		w = &waiter{key: keyOf(pod), since: now, followsPods: nodefit.DependsOnOtherPods(pod)}
		c.waiting[pod.UID] = w
	}
	_, w.invalid = errors.AsType[*placement.InvalidError](why)
	_, w.overQuota = errors.AsType[*quota.ExceededError](why)
	w.gated = isGated(pod)

	message := strings.ReplaceAll(why.Error(), "\n", "; ")
	message = strings.ToValidUTF8(message[:min(len(message), maxEventLength)], "")
	if quiet := now.Sub(w.toldAt); quiet >= repeatInterval || (message != w.told && quiet >= eventInterval) {
		reason := v1alpha1.ReasonWaiting
		if w.invalid {
			reason = v1alpha1.ReasonInvalidClaim
		}
		c.events.Event(pod, corev1.EventTypeWarning, reason, message)
		w.told, w.toldAt = message, now
	} else if message != w.told {
		c.queue.AddAfter(task{false, w.key}, eventInterval-quiet)
	}
	return w
}

// shouldShowToAutoscalers picks the waiting pods that lose their gate, since
// autoscalers ignore gated ones. If the stock allocator found room for one, the
// scheduler would keep trying to write what the admission policy refuses.
func (c *controller) shouldShowToAutoscalers(p candidate, w *waiter, now time.Time) bool {
	if !w.gated || w.invalid || w.overQuota || len(p.unallocated) == 0 || c.MaxUngated == 0 {
		return false
	}
	if left := c.UngateAfter - now.Sub(w.since); left > 0 {
		c.queue.AddAfter(task{false, w.key}, left)
		return false
	}
	shown := 0
	for _, other := range c.waiting {
		if !other.gated && !other.invalid && c.ledger.pods[other.key].Spec.NodeName == "" {
			if shown++; shown >= c.MaxUngated {
				return false
			}
		}
	}
	ask := p.ask()
	ask.Stock = true
	_, err := c.ledger.Place(ask)
	return err != nil
}

// wake has the waiting pods tried again soon. It needs no lock.
func (c *controller) wake() {
	select {
	case c.roomMade <- struct{}{}:
	default:
	}
}

func (c *controller) wakeWaiters(ctx context.Context) {
	for resync := time.Tick(resyncInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-resync:
			c.locked(c.lookAtEverything)
		case <-c.roomMade:
			all := c.catalogStale.Swap(false)
			c.locked(func() {
				c.wakeWhere(func(w *waiter) bool { return all || !w.invalid })
				if all {
					c.lookAtUnallocated()
				}
			})
			time.Sleep(wakeInterval)
		}
	}
}

// wakeWhere queues waiting pods by priority, then by age.
func (c *controller) wakeWhere(wanted func(*waiter) bool) {
	var pods []*corev1.Pod
	for _, w := range c.waiting {
		if wanted(w) {
			pods = append(pods, c.ledger.pods[w.key])
		}
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(
			cmp.Compare(schedulinghelper.PodPriority(b), schedulinghelper.PodPriority(a)),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
			c.waiting[a.UID].since.Compare(c.waiting[b.UID].since))
	})
	for _, pod := range pods {
		c.queue.Add(task{false, keyOf(pod)})
	}
}

// lookAtUnallocated reaches the pods whose claims were not known to be Kerf's.
func (c *controller) lookAtUnallocated() {
	for key, e := range c.ledger.claims {
		if e.claim.Status.Allocation == nil {
			c.lookAtClaim(key)
		}
	}
}

func (c *controller) lookAtEverything() {
	c.wakeWhere(func(*waiter) bool { return true })
	for key, e := range c.ledger.claims {
		if allocation := e.claim.Status.Allocation; slice.NodeOf(allocation) != "" && c.ledger.Overbooks(allocation) {
			c.queue.Add(task{true, key})
		}
	}
}
