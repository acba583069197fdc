// Package simulate places pods as the controller would, with no cluster.
package simulate

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/manifest"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/quota"
	"github.com/kerf-gpu/kerf/internal/slice"
)

// Report is what became of the pending pods, in the order given.
type Report struct {
	Pods []Pod `json:"pods"`
	// Skipped has the objects of kinds that are not simulated.
	Skipped []manifest.Object `json:"-"`
}

// Pod has a node, or a reason.
type Pod struct {
	Name string `json:"name"`
	// Namespace is empty for the default one.
	Namespace string   `json:"namespace,omitempty"`
	Node      string   `json:"node,omitempty"`
	Devices   []Device `json:"devices,omitempty"`
	Reason    string   `json:"reason,omitempty"`
}

// Device is a share of one GPU.
type Device struct {
	Name   string `json:"name"`
	Memory string `json:"memory"`
	Cores  int64  `json:"cores"`
}

// Run places the pending pods one by one, knowing nothing of those to come.
func Run(objects []manifest.Object, policy v1alpha1.Policy) (*Report, error) {
	w, err := load(objects)
	if err != nil {
		return nil, err
	}
	cluster := placement.NewCluster(w.catalog, w, policy)
	for _, node := range w.nodes {
		cluster.SetNode(node)
	}
	for _, claim := range w.claims {
		cluster.SetAllocation(claim.UID, claim.Status.Allocation)
	}
	quotas := w.quotaLedger()
	var pending []*corev1.Pod
	for _, pod := range w.pods {
		if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			if w.refused[pod.UID] == nil {
				cluster.SetPod(pod, pod.Spec.NodeName)
			}
			if w.isPending(pod) {
				pending = append(pending, pod)
			}
		}
	}
	report := &Report{Pods: []Pod{}, Skipped: w.skipped}
	for _, pod := range pending {
		outcome := Pod{Name: pod.Name}
		if pod.Namespace != metav1.NamespaceDefault {
			outcome.Namespace = pod.Namespace
		}
		if outcome.Node, outcome.Devices, err = w.place(cluster, quotas, pod); err != nil {
			outcome.Reason = err.Error()
		}
		report.Pods = append(report.Pods, outcome)
	}
	return report, nil
}

func (w *world) isPending(pod *corev1.Pod) bool {
	if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodRunning {
		return false
	}
	claims, err := w.claimsOf(pod)
	return pod.Spec.NodeName == "" || err != nil ||
		slices.ContainsFunc(claims, func(claim *resourceapi.ResourceClaim) bool { return claim.Status.Allocation == nil })
}

func (w *world) place(cluster *placement.Cluster, quotas *quota.Ledger, pod *corev1.Pod) (string, []Device, error) {
	claims, err := w.claimsOf(pod)
	if err != nil {
		return "", nil, err
	}
	decision, err := quotas.Place(cluster, placement.Ask{Pod: pod, Claims: claims})
	if err != nil {
		return "", nil, err
	}
	cluster.SetPod(pod, decision.Node)
	var devices []Device
	for _, claim := range claims {
		if grant := decision.Grants[claim.UID]; grant != nil {
			claim.Status.Allocation = grant.Allocation(metav1.Time{})
			cluster.SetAllocation(claim.UID, claim.Status.Allocation)
			quotas.SetClaim(claim, claim.Status.Allocation, pod)
		}
		for result := range slice.Results(claim.Status.Allocation) {
			devices = append(devices, w.describe(result))
		}
	}
	return decision.Node, devices, nil
}

func (w *world) describe(result resourceapi.DeviceRequestAllocationResult) Device {
	share := slice.Consumed(result)
	if pool := w.catalog.Pool(result.Pool); share == slice.Exclusive && pool != nil {
		for _, device := range pool.Devices {
			if device.Name == result.Device {
				share = device.Total
			}
		}
	}
	return Device{Name: result.Device, Memory: gpu.FormatMi(share.MemoryMi), Cores: share.Cores}
}

// claimsOf returns a pod's claims, and makes those of its templates afresh.
func (w *world) claimsOf(pod *corev1.Pod) ([]*resourceapi.ResourceClaim, error) {
	if err := w.refused[pod.UID]; err != nil {
		return nil, err
	}
	var claims []*resourceapi.ResourceClaim
	for _, reference := range pod.Spec.ResourceClaims {
		var claim *resourceapi.ResourceClaim
		name, _, _ := resourceclaim.Name(pod, &reference)
		if name != nil {
			claim = find[resourceapi.ResourceClaim](w, "ResourceClaim", pod.Namespace, *name)
		}
		switch templateName := reference.ResourceClaimTemplateName; {
		case claim != nil:
		case templateName != nil:
			template := find[resourceapi.ResourceClaimTemplate](w, "ResourceClaimTemplate", pod.Namespace, *templateName)
			if template == nil {
				return nil, fmt.Errorf("ResourceClaimTemplate %q does not exist", *templateName)
			}
			claim = &resourceapi.ResourceClaim{
				ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name + "-" + reference.Name, UID: idOf(string(pod.UID), "", reference.Name)},
				Spec:       template.Spec.Spec,
			}
		case name != nil:
			return nil, fmt.Errorf("ResourceClaim %q does not exist", *name)
		default:
			return nil, fmt.Errorf("resourceClaims entry %q needs resourceClaimName or resourceClaimTemplateName", reference.Name)
		}
		if !slices.Contains(claims, claim) {
			claims = append(claims, claim)
		}
	}
	return claims, nil
}
