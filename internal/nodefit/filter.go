package nodefit

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// Check returns why a pod can't run on a node, or nothing if it can.
type Check func(*corev1.Node) string

// Checks returns all that a node must pass for a pod that is not itself counted
// in the cluster. It fails if the pod can run nowhere yet. A node may lack the
// resources in fromDevices: DRA drivers supply them.
func (c *Cluster) Checks(pod *corev1.Pod, fromDevices []corev1.ResourceName) ([]Check, error) {
	volumes, err := c.volumeCheck(pod)
	if err != nil {
		return nil, err
	}
	return []Check{
		cordonCheck(pod), selectorCheck(pod), taintCheck(pod), c.resourceCheck(pod, fromDevices), c.portCheck(pod),
		volumes, c.affinityCheck(pod), c.antiAffinityCheck(pod), c.spreadCheck(pod),
	}, nil
}

func reject(failed bool, reason string) string {
	if failed {
		return reason
	}
	return ""
}

func tolerates(pod *corev1.Pod, taint *corev1.Taint) bool {
	return schedulinghelper.TolerationsTolerateTaint(klog.Background(), pod.Spec.Tolerations, taint, true)
}

func cordonCheck(pod *corev1.Pod) Check {
	tolerated := tolerates(pod, &corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	return func(node *corev1.Node) string { return reject(node.Spec.Unschedulable && !tolerated, "cordoned") }
}

func selectorCheck(pod *corev1.Pod) Check {
	required := nodeaffinity.GetRequiredNodeAffinity(pod)
	return func(node *corev1.Node) string {
		matches, _ := required.Match(node)
		return reject(!matches, "not matched by the pod's node selector or affinity")
	}
}

func taintCheck(pod *corev1.Pod) Check {
	return func(node *corev1.Node) string {
		for _, taint := range node.Spec.Taints {
			if taint.Effect != corev1.TaintEffectPreferNoSchedule && !tolerates(pod, &taint) {
				return "untolerated taint " + taint.Key
			}
		}
		return ""
	}
}

func (c *Cluster) resourceCheck(pod *corev1.Pod, fromDevices []corev1.ResourceName) Check {
	requests := requestsOf(pod)
	names := slices.Sorted(maps.Keys(requests))
	return func(node *corev1.Node) string {
		requested := c.loadOf(node.Name).requested
		for _, name := range names {
			allocatable := amountOf(name, node.Status.Allocatable)
			if requests[name] > allocatable-requested[name] && (allocatable > 0 || !slices.Contains(fromDevices, name)) {
				return describeShortage(name)
			}
		}
		return ""
	}
}

func describeShortage(name corev1.ResourceName) string {
	switch name {
	case corev1.ResourcePods:
		return "too many pods"
	case corev1.ResourceMemory:
		return "not enough host memory"
	}
	return "not enough " + string(name)
}

// Preference says how much a pod would like a node that it can run on.
func Preference(pod *corev1.Pod) func(*corev1.Node) int64 {
	// More than any sum of affinity weights.
	const taintPenalty = 1 << 20
	preferred := &nodeaffinity.PreferredSchedulingTerms{}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		if terms, err := nodeaffinity.NewPreferredSchedulingTerms(affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution); err == nil {
			preferred = terms
		}
	}
	return func(node *corev1.Node) int64 {
		score := preferred.Score(node)
		for _, taint := range node.Spec.Taints {
			if !tolerates(pod, &taint) {
				score -= taintPenalty
			}
		}
		return score
	}
}

// DependsOnOtherPods reports whether another pod's arrival can make room for pod.
func DependsOnOtherPods(pod *corev1.Pod) bool {
	return len(requiredAffinity(pod)) > 0 || len(pod.Spec.TopologySpreadConstraints) > 0
}
