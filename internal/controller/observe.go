package controller

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/kerf-gpu/kerf/internal/nodefit"
	"github.com/kerf-gpu/kerf/internal/slice"
)

// observe fills the ledger, and keeps it current until ctx ends.
func (c *controller) observe(ctx context.Context) error {
	c.Feed.listener.Store(new(c.catalogChanged))
	core := c.factory.Core().V1()
	var all watches
	watch(&all, c.factory.Resource().V1().ResourceClaims().Informer(), locking(c, c.claimChanged), locking(c, c.claimDeleted))
	watch(&all, core.Pods().Informer(), locking(c, c.podChanged), locking(c, c.podGone))
	watch(&all, core.Nodes().Informer(), locking(c, c.nodeChanged), locking(c, c.nodeDeleted))
	watch(&all, core.ResourceQuotas().Informer(), locking(c, c.quotaChanged), locking(c, c.quotaDeleted))
	c.templates = newTemplates(ctx, c.Client, c.events, c.factory, &all)
	mayMakeRoom := func(metav1.Object) { c.wake() }
	for _, source := range []eventSource{core.PersistentVolumeClaims().Informer(), core.PersistentVolumes().Informer(), core.Namespaces().Informer()} {
		watch(&all, source, mayMakeRoom, mayMakeRoom)
	}
	return all.start(ctx, c.factory)
}

func locking[T any](c *controller, handle func(T)) func(T) {
	return func(object T) { c.locked(func() { handle(object) }) }
}

func (c *controller) claimChanged(claim *resourceapi.ResourceClaim) {
	known := c.ledger.entryOf(claim)
	if known != nil && known.claim.Status.Allocation != nil && claim.Status.Allocation == nil {
		c.wake()
	}
	c.ledger.setClaim(claim)
	c.lookAtClaim(keyOf(claim))
}

func (c *controller) claimDeleted(claim *resourceapi.ResourceClaim) {
	if e := c.ledger.entryOf(claim); e != nil && e.status().Allocation != nil {
		c.wake()
	}
	c.ledger.removeClaim(claim)
	c.lookAtClaim(keyOf(claim))
}

// lookAtClaim queues a claim and the pods that may be waiting on it.
func (c *controller) lookAtClaim(claim types.NamespacedName) {
	if e := c.ledger.claims[claim]; e != nil && slice.NodeOf(e.claim.Status.Allocation) != "" {
		c.queue.Add(task{true, claim})
	}
	for user := range c.ledger.users[claim] {
		if isPending(c.ledger.pods[user]) {
			c.queue.Add(task{false, user})
		}
	}
}

func (c *controller) podChanged(pod *corev1.Pod) {
	if isFinished(pod) {
		c.podGone(pod)
		return
	}
	before := c.ledger.pods[keyOf(pod)]
	c.ledger.setPod(pod)
	if pod.Spec.NodeName != "" && before != nil && before.Spec.NodeName != "" &&
		(!maps.Equal(before.Labels, pod.Labels) || before.Generation != pod.Generation) {
		c.wake()
	} else if pod.Spec.NodeName != "" && (before == nil || before.Spec.NodeName == "") {
		c.wakeWhere(func(w *waiter) bool { return w.followsPods })
	}
	if !isPending(pod) {
		c.forget(pod.UID)
	} else if len(pod.Spec.ResourceClaims) > 0 || isGated(pod) {
		c.queue.Add(task{false, keyOf(pod)})
	}
}

func (c *controller) podGone(pod *corev1.Pod) {
	if c.ledger.NodeOf(pod.UID) != "" {
		c.wake()
	}
	c.ledger.removePod(pod)
	c.forget(pod.UID)
	for claim := range claimKeys(pod) {
		c.lookAtClaim(claim)
	}
}

func (c *controller) nodeChanged(node *corev1.Node) {
	before := c.ledger.Node(node.Name)
	c.ledger.SetNode(node)
	if before == nil || !maps.Equal(before.Labels, node.Labels) || !equality.Semantic.DeepEqual(before.Spec, node.Spec) ||
		!equality.Semantic.DeepEqual(before.Status.Allocatable, node.Status.Allocatable) {
		c.wake()
	}
}

func (c *controller) nodeDeleted(node *corev1.Node) {
	c.ledger.RemoveNode(node.Name)
	c.wake()
}

// catalogChanged may also mend a claim, or make a pod one of Kerf's.
func (c *controller) catalogChanged() {
	c.catalogStale.Store(true)
	c.wake()
}

// listers implements nodefit.Objects.
type listers struct {
	volumeClaims corelisters.PersistentVolumeClaimLister
	volumes      corelisters.PersistentVolumeLister
	namespaces   corelisters.NamespaceLister
}

func newListers(factory informers.SharedInformerFactory) nodefit.Objects {
	core := factory.Core().V1()
	return listers{core.PersistentVolumeClaims().Lister(), core.PersistentVolumes().Lister(), core.Namespaces().Lister()}
}

func (l listers) VolumeClaim(namespace, name string) *corev1.PersistentVolumeClaim {
	claim, _ := l.volumeClaims.PersistentVolumeClaims(namespace).Get(name)
	return claim
}

func (l listers) Volume(name string) *corev1.PersistentVolume {
	volume, _ := l.volumes.Get(name)
	return volume
}

func (l listers) NamespaceLabels(name string) map[string]string {
	if namespace, err := l.namespaces.Get(name); err == nil {
		return namespace.Labels
	}
	return nil
}
