package simulate

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/kerf-gpu/kerf/internal/quota"
	"github.com/kerf-gpu/kerf/internal/translate"
)

// admit translates a pod as the webhook would, and makes its templates. A pod
// that a dump shows on a node has its GPUs already.
func (w *world) admit(pod *corev1.Pod) {
	if pod.Spec.NodeName != "" && pod.Status.Phase != "" {
		return
	}
	result, err := translate.Options{}.Pod(&pod.ObjectMeta, &pod.Spec)
	if err != nil {
		w.refused[pod.UID] = fmt.Errorf("refused: %w", err)
	}
	for _, template := range result.Templates {
		w.objects[idOf(template.Kind, pod.Namespace, template.Name)] = template
	}
}

// quotaLedger counts the allocations that the input has.
func (w *world) quotaLedger() *quota.Ledger {
	quotas := quota.NewLedger(w.catalog)
	for _, q := range w.quotas {
		quotas.SetQuota(q)
	}
	for _, claim := range w.claims {
		quotas.SetClaim(claim, claim.Status.Allocation, nil)
	}
	for _, pod := range w.pods {
		for name := range resourceclaim.PodClaims(pod) {
			if claim := find[resourceapi.ResourceClaim](w, "ResourceClaim", pod.Namespace, name); claim != nil {
				quotas.SetClaim(claim, claim.Status.Allocation, pod)
			}
		}
	}
	return quotas
}
