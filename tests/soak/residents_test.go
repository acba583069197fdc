package soak_test

import (
	"bytes"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// residents are neighbours on one GPU, who stay through all the faults.
var residents = []string{"resident-small", "resident-cores"}

// important makes a pod that nothing preempts.
func important(pod *corev1.Pod) *corev1.Pod {
	pod.Spec.PriorityClassName = "resident"
	return pod
}

func (s *soak) startResidents() error {
	if err := s.start(important(newPod(residents[0], realPool, "small")), important(newPod(residents[1], realPool, "cores"))); err != nil {
		return err
	}
	return s.residentsComeUp(nil)
}

func (w *watcher) pod(name string) *corev1.Pod {
	w.state.Lock()
	defer w.state.Unlock()
	return w.pods.objects[name]
}

// residentsComeUp waits for containers that have come after those that wrote these logs.
func (s *soak) residentsComeUp(earlier map[string][]byte) error {
	return s.await(func() error {
		for _, name := range residents {
			pod := s.pod(name)
			if !isLive(pod) {
				s.broken(tenantsGoOn, "pod %s is gone", name)
				return nil
			}
			if log := logOf(pod); !filled.Match(log) || (earlier != nil && bytes.HasPrefix(log, earlier[name])) {
				return fmt.Errorf("pod %s has not come up: %s", name, log)
			}
			// The new container must be held to its share as well.
			s.state.Lock()
			delete(s.node.measured, pod.UID)
			s.state.Unlock()
		}
		return nil
	})
}

// residentsWork waits until each does another round, in the container that it had.
func (s *soak) residentsWork(since map[string][]byte) error {
	now := s.residentLogs()
	return s.await(func() (err error) {
		for name, log := range s.residentLogs() {
			if !bytes.HasPrefix(log, since[name]) {
				s.broken(tenantsGoOn, "pod %s was restarted", name)
			} else if !bytes.Contains(log[len(now[name]):], []byte("CUDA_SUCCESS")) {
				err = errors.Join(err, fmt.Errorf("broken rule %q: pod %s does no more rounds", tenantsGoOn, name))
			}
		}
		return err
	})
}

func (s *soak) residentLogs() map[string][]byte {
	logs := map[string][]byte{}
	for _, name := range residents {
		if logs[name] = nil; s.pod(name) != nil {
			logs[name] = logOf(s.pod(name))
		}
	}
	return logs
}
