package nodefit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Check returns why a pod can't run on a node, or nothing if it can.
type Check func(*corev1.Node) string

// Checks returns what a node must pass, besides the pod's Fixed rules and its
// Needs, for a pod that is not itself counted in the cluster. Most pods have
// none. It fails if the pod can run nowhere yet. A node may lack the resources
// in fromDevices: DRA drivers supply them.
func (c *Cluster) Checks(pod *corev1.Pod, fromDevices []corev1.ResourceName) ([]Check, error) {
	volumes, err := c.volumeCheck(pod)
	if err != nil {
		return nil, err
	}
	all := []Check{c.otherResourcesCheck(pod, fromDevices), c.portCheck(pod), volumes, c.affinityCheck(pod), c.antiAffinityCheck(pod), c.spreadCheck(pod)}
	return slices.DeleteFunc(all, func(check Check) bool { return check == nil }), nil
}

func reject(failed bool, reason string) string {
	if failed {
		return reason
	}
	return ""
}

// DependsOnOtherPods reports whether a change on one node can make room for the
// pod on another.
func DependsOnOtherPods(pod *corev1.Pod) bool {
	return len(requiredAffinity(pod))+len(requiredAntiAffinity(pod))+len(pod.Spec.TopologySpreadConstraints) > 0
}

// Repels reports whether a pod may keep others off nodes besides its own.
func Repels(pod *corev1.Pod) bool {
	return slices.ContainsFunc(requiredAntiAffinity(pod), func(term corev1.PodAffinityTerm) bool { return term.TopologyKey != corev1.LabelHostname })
}
