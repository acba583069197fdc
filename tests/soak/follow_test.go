package soak_test

import (
	"context"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

type source[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// mirror holds only states that the API server really was in. An informer
// doesn't: it takes a new list in one object at a time.
type mirror[T metav1.Object] struct {
	objects map[string]T
	// version is the latest that it has seen. All kinds share etcd's one counter.
	version int64
}

func number(resourceVersion string) int64 {
	version, _ := strconv.ParseInt(resourceVersion, 10, 64)
	return version
}

// follow keeps a mirror current until ctx ends. After each change it calls
// changed with the lock held, and with a zero T for an object that is not there.
// The change was made no earlier than the version since.
func follow[T metav1.Object, List runtime.Object](ctx context.Context, from source[List], m *mirror[T], lock sync.Locker, changed func(before, after T, since int64)) {
	for ; ctx.Err() == nil; sleep(ctx, 200*time.Millisecond) {
		list, err := from.List(ctx, metav1.ListOptions{})
		if err != nil {
			continue
		}
		version, _ := meta.NewAccessor().ResourceVersion(list)
		lock.Lock()
		m.replace(list, number(version), changed)
		lock.Unlock()
		changes, err := from.Watch(ctx, metav1.ListOptions{ResourceVersion: version})
		if err != nil {
			continue
		}
		for change := range changes.ResultChan() {
			object, expected := change.Object.(T)
			if !expected {
				break
			}
			lock.Lock()
			name := object.GetName()
			before := m.objects[name]
			if m.objects[name], m.version = object, number(object.GetResourceVersion()); change.Type == watch.Deleted {
				delete(m.objects, name)
			}
			changed(before, m.objects[name], m.version)
			lock.Unlock()
		}
		changes.Stop()
	}
}

func (m *mirror[T]) replace(list runtime.Object, version int64, changed func(before, after T, since int64)) {
	before, since := m.objects, m.version
	m.objects, m.version = map[string]T{}, version
	_ = meta.EachListItem(list, func(item runtime.Object) error {
		m.objects[item.(T).GetName()] = item.(T)
		return nil
	})
	for name, object := range m.objects {
		changed(before[name], object, since)
	}
	for name, object := range before {
		if _, remains := m.objects[name]; !remains {
			changed(object, m.objects[name], since)
		}
	}
}
