package lab

import "github.com/kerf-gpu/kerf/api/v1alpha1"

// waiting sets no limit on the delay, which a busy machine would break. That the freed
// share wakes the pod, and no timer, is tested in internal/controller with the clock stopped.
func waiting(b bench) error {
	if err := b.apply("7-neighbour.yaml"); err != nil {
		return err
	}
	if _, err := b.expect("neighbour", 8, memory(30720)); err != nil {
		return err
	}
	if err := b.apply("7-waiter.yaml"); err != nil {
		return err
	}
	const why = "needs 20Gi, and the most free on one GPU is 10Gi"
	if err := b.expectEvent("waiter", v1alpha1.ReasonWaiting, why); err != nil {
		return err
	}
	b.say("waiter waits, and an event says that it %s\n$ kubectl delete pod neighbour", why)
	if err := b.do("delete", "pod", "neighbour"); err != nil {
		return err
	}
	held, err := b.expect("waiter", 1, memory(20480))
	if err == nil {
		b.say("waiter starts, with %s of %s", held[0].Share, held[0].Device)
	}
	return err
}
