package main

import (
	"errors"
	"fmt"
	"time"
)

const (
	probes       = 100
	probeSpacing = 150 * time.Millisecond
)

// measureWaiters times single pods that fit, while others leave, with and without many that wait.
func (p *plane) measureWaiters() error {
	waiters := 5 * p.nodes
	if err := p.InstallKerf(); err != nil {
		return err
	}
	alone, err := p.probe("alone")
	if err != nil {
		return err
	}
	if err := p.openNamespace("waiters", claimSpec(1, "10Gi")); err != nil {
		return err
	}
	// Each has a CPU request of its own, which no node has. So no two are alike.
	err = each(waiters, func(i int) error {
		pod := newPod(i)
		cpu := pod.Spec.Containers[0].Resources.Requests.Cpu()
		cpu.SetMilli(100_000 + int64(i))
		pod.Spec.Containers[0].Resources.Requests["cpu"] = *cpu
		return p.createPod("waiters", pod)
	})
	if err = errors.Join(err, p.awaitQuiet()); err != nil {
		return err
	}
	crowded, err := p.probe("crowded")
	if err != nil {
		return err
	}
	fmt.Printf("From its creation until a pod is bound, while others leave: median %.0f ms alone, %.0f ms beside %d that wait (%.2f times); 95th percentile %.0f and %.0f ms\n\n",
		percentile(alone, 50), percentile(crowded, 50), waiters, percentile(crowded, 50)/percentile(alone, 50), percentile(alone, 95), percentile(crowded, 95))
	return p.empty("waiters")
}

// probe makes pods at a steady pace, and deletes an earlier one with each.
func (p *plane) probe(namespace string) (delays []time.Duration, err error) {
	const staying = 10
	if err := errors.Join(p.openNamespace(namespace, claimSpec(1, "10Gi")), p.awaitQuiet()); err != nil {
		return nil, err
	}
	created := map[string]time.Time{}
	for i := range probes {
		if i >= staying {
			if _, err := p.awaitBound(namespace, i); err != nil {
				return nil, err
			}
			err = p.api.CoreV1().Pods(namespace).Delete(p.Context(), newPod(i-staying).Name, atOnce)
		}
		created[newPod(i).Name] = time.Now()
		if err = errors.Join(err, p.createPod(namespace, newPod(i))); err != nil {
			return nil, err
		}
		time.Sleep(probeSpacing)
	}
	if _, err := p.awaitBound(namespace, probes); err != nil {
		return nil, err
	}
	p.mutex.Lock()
	for name, when := range p.bound[namespace] {
		delays = append(delays, when.Sub(created[name]))
	}
	p.mutex.Unlock()
	return delays, p.empty(namespace)
}
