package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const sharesPerNode = 10

// measureMemory has the controller start on a full cluster, which is when it needs the most, and then place pods.
func (p *plane) measureMemory() error {
	fmt.Fprintln(os.Stderr, "filling the cluster")
	if err := errors.Join(p.InstallKerf("controller.enabled=false"), p.openNamespace("tenants", claimSpec(1, "10Gi"))); err != nil {
		return err
	}
	// These two would only slow the filling down. They catch up afterwards.
	pause := func(signal syscall.Signal) error {
		return errors.Join(p.Signal("kube-scheduler", signal), p.Signal("kube-controller-manager", signal))
	}
	if err := errors.Join(pause(syscall.SIGSTOP), p.growTo(5**nodeCount)); err != nil {
		return err
	}
	if err := errors.Join(each(sharesPerNode*p.nodes, p.addTenant), pause(syscall.SIGCONT)); err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "starting the controller")
	if err := errors.Join(p.Await(patience, func() error { return p.InstallKerf() }), p.openNamespace("more", claimSpec(1, "10Gi"))); err != nil {
		return err
	}
	if err := each(*podCount, func(i int) error { return p.createPod("more", newPod(i)) }); err != nil {
		return err
	}
	if _, err := p.awaitBound("more", *podCount); err != nil {
		return err
	}
	for _, pid := range p.PIDs("kerf-controller") {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if err != nil {
			return err
		}
		peakKi, _ := strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(string(status))[1])
		fmt.Printf("The controller's peak resident memory with %d nodes and %d shares: %d MiB\n", p.nodes, sharesPerNode*p.nodes+*podCount, peakKi/1024)
	}
	return nil
}

// addTenant makes a running pod and its allocated claim.
func (p *plane) addTenant(i int) error {
	pod, pods := newPod(i), p.api.CoreV1().Pods("tenants")
	pod.Labels, pod.Spec.NodeName = map[string]string{"app": "tenant"}, nodeName(i/sharesPerNode)
	pod.Spec.ResourceClaims[0] = corev1.PodResourceClaim{Name: "gpu", ResourceClaimName: &pod.Name}
	made, err := pods.Create(p.Context(), pod, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	made.Status.Phase, made.Status.ObservedGeneration = corev1.PodRunning, made.Generation
	_, err = pods.UpdateStatus(p.Context(), made, metav1.UpdateOptions{})
	return errors.Join(err, p.allocate("tenants", pod.Name, pod.Spec.NodeName, map[int]int64{i % gpusPerNode: 10 * 1024},
		resourceapi.ResourceClaimConsumerReference{Resource: "pods", Name: pod.Name, UID: made.UID}))
}
