// Package controller allocates the claims of pending pods.
package controller

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/quota"
)

const writesInFlight = 16

// Config is what the controller runs on.
type Config struct {
	Client kubernetes.Interface
	Feed   *Feed
	// Policy applies to claims that name none.
	Policy v1alpha1.Policy
	// Up to MaxUngated pods that have waited for UngateAfter lose their gate,
	// so that autoscalers see them.
	MaxUngated  int
	UngateAfter time.Duration
}

// task names a pod or a claim that needs a look.
type task struct {
	isClaim bool
	types.NamespacedName
}

// writes carries out a decision. It runs without the controller's lock.
type writes func(context.Context) error

// controller serves one term of leadership. It decides one task at a time and
// books the result in its ledger at once; the writes follow in parallel.
type controller struct {
	Config
	fieldManager string
	factory      informers.SharedInformerFactory
	queue        workqueue.TypedRateLimitingInterface[task]
	events       record.EventRecorder
	templates    *templates
	roomMade     chan struct{}
	catalogStale atomic.Bool

	mutex   sync.Mutex
	ledger  *ledger
	history map[types.UID]*history
	waiting map[types.UID]*waiter
}

func newController(config Config, fieldManager string) *controller {
	factory := newFactory(config.Client)
	return &controller{
		Config:       config,
		fieldManager: fieldManager,
		factory:      factory,
		queue: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[task](10*time.Millisecond, 10*time.Second)),
		roomMade: make(chan struct{}, 1),
		ledger:   newLedger(placement.NewCluster(config.Feed.Catalog, newListers(factory), config.Policy), quota.NewLedger(config.Feed.Catalog)),
		history:  map[types.UID]*history{},
		waiting:  map[types.UID]*waiter{},
	}
}

func (c *controller) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer c.factory.Shutdown()
	defer cancel()
	context.AfterFunc(ctx, c.queue.ShutDown)

	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: c.Client.CoreV1().Events("")})
	c.events = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "kerf-controller"})
	defer c.Feed.listener.Store(nil)
	if err := c.observe(ctx); err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Allocating")

	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { c.wakeWaiters(ctx) })
	running.Go(func() { c.templates.run(ctx) })
	free := make(chan struct{}, writesInFlight)
	for {
		free <- struct{}{}
		next, stopped := c.queue.Get()
		if stopped || ctx.Err() != nil {
			return nil
		}
		write := c.decide(next, time.Now())
		running.Go(func() {
			c.carryOut(ctx, next, write)
			<-free
		})
	}
}

func (c *controller) decide(next task, now time.Time) writes {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if next.isClaim {
		return c.decideClaim(next.NamespacedName, now)
	}
	return c.decidePod(next.NamespacedName, now)
}

func (c *controller) carryOut(ctx context.Context, done task, write writes) {
	defer c.queue.Done(done)
	if write == nil {
		c.queue.Forget(done)
		return
	}
	err := write(ctx)
	if err == nil {
		c.queue.Forget(done)
		return
	}
	c.queue.AddRateLimited(done)
	if ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		klog.FromContext(ctx).Error(err, "A write failed and will be tried again", "object", done.NamespacedName)
	}
}

// locked runs change under the controller's lock.
func (c *controller) locked(change func()) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	change()
}
