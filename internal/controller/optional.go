package controller

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/klog/v2"
)

const discoveryInterval = 5 * time.Second

// optionalAPI is a kind of object that is watched while the cluster serves it.
// Its functions run under the controller's lock.
type optionalAPI struct {
	schema.GroupVersionResource
	served      func(bool)
	set, remove func(*unstructured.Unstructured)
	stop        context.CancelFunc
}

func decoderOf(object *unstructured.Unstructured) func(any) error {
	return func(into any) error {
		return runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, into)
	}
}

// followAPIs starts and stops watches until ctx ends. It returns once those of the APIs served now are current.
func (c *controller) followAPIs(ctx context.Context, apis []*optionalAPI) error {
	for _, api := range apis {
		if err := c.follow(ctx, api); err != nil {
			return err
		}
	}
	for _, api := range apis {
		go func() {
			for tick := time.Tick(discoveryInterval); ; {
				select {
				case <-ctx.Done():
					return
				case <-tick:
					if err := c.follow(ctx, api); err != nil && ctx.Err() == nil {
						klog.FromContext(ctx).Error(err, "Will look again")
					}
				}
			}
		}()
	}
	return nil
}

func (c *controller) follow(ctx context.Context, api *optionalAPI) error {
	listed, err := c.Client.Discovery().ServerResourcesForGroupVersion(api.GroupVersion().String())
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("looking for %s: %w", api.GroupResource(), err)
	}
	served := err == nil && slices.ContainsFunc(listed.APIResources, func(r metav1.APIResource) bool { return r.Name == api.Resource })
	if served == (api.stop != nil) {
		return nil
	}
	if !served {
		api.stop()
		api.stop = nil
	}
	if c.locked(func() { api.served(served) }); !served {
		return nil
	}
	ctx, api.stop = context.WithCancel(ctx)
	whileServed := func(handle func(*unstructured.Unstructured)) func(*unstructured.Unstructured) {
		return locking(c, func(object *unstructured.Unstructured) {
			if ctx.Err() == nil {
				handle(object)
			}
		})
	}
	factory := dynamicinformer.NewDynamicSharedInformerFactory(c.Dynamic, 0)
	informer := factory.ForResource(api.GroupVersionResource).Informer()
	all := watches{err: informer.SetTransform(trim)}
	watch(&all, informer, whileServed(api.set), whileServed(api.remove))
	return all.start(ctx, factory)
}
