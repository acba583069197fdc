package lab

import (
	"context"
	"errors"
	"fmt"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/tests/cluster"
)

const (
	startWithin = 2 * time.Second
	// A busy machine may slow one attempt. A pod that is woken by a timer, not
	// by the freed share, is late in all.
	attempts = 3
)

func waiting(b bench) error {
	for attempt := 1; ; attempt++ {
		delay, err := waitOnce(b)
		if err != nil {
			return err
		}
		b.say("waiter started %.2f s after the share was freed", delay.Seconds())
		if delay <= startWithin {
			return nil
		}
		if attempt == attempts {
			return fmt.Errorf("the pod never started within %s", startWithin)
		}
		if err := b.Empty(); err != nil {
			return err
		}
	}
}

func waitOnce(b bench) (time.Duration, error) {
	if err := b.apply("7-neighbour.yaml"); err != nil {
		return 0, err
	}
	if _, err := b.expect("neighbour", 8, memory(30720)); err != nil {
		return 0, err
	}
	if err := b.apply("7-waiter.yaml"); err != nil {
		return 0, err
	}
	message, err := b.Event("waiter", v1alpha1.ReasonWaiting, "needs 20Gi, and the most free on one GPU is 10Gi")
	if err != nil {
		return 0, err
	}
	b.say("event %s: %s\n$ kubectl delete pod neighbour", v1alpha1.ReasonWaiting, message)
	freed, err := b.free("neighbour")
	if err != nil {
		return 0, err
	}
	if _, err := b.expect("waiter", 1, memory(20480)); err != nil || !cluster.HasKubelet() {
		return time.Since(freed), err
	}
	first, err := b.Logged("waiter", "", `^(\S+) info:`)
	if err != nil {
		return 0, err
	}
	started, err := time.Parse(time.RFC3339Nano, first[1])
	return started.Sub(freed), err
}

// free deletes a pod, and returns when its claim lost its allocation.
func (b bench) free(name string) (time.Time, error) {
	pod, err := b.Pod(name)
	if err != nil {
		return time.Time{}, err
	}
	ctx, cancel := context.WithTimeout(b.Context(), Patience)
	defer cancel()
	changes, err := b.Client.ResourceV1().ResourceClaims(b.Name).Watch(ctx, metav1.ListOptions{
		FieldSelector: "metadata.name=" + *pod.Status.ResourceClaimStatuses[0].ResourceClaimName,
	})
	if err != nil {
		return time.Time{}, err
	}
	defer changes.Stop()
	if err := b.Client.CoreV1().Pods(b.Name).Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
		return time.Time{}, err
	}
	for change := range changes.ResultChan() {
		if claim, ok := change.Object.(*resourceapi.ResourceClaim); ok && (change.Type == watch.Deleted || claim.Status.Allocation == nil) {
			return time.Now(), nil
		}
	}
	return time.Time{}, errors.New("the deleted pod's claim was never freed")
}
