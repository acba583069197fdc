package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	resourcelisters "k8s.io/client-go/listers/resource/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/demand"
)

type gate struct {
	client    kubernetes.Interface
	templates resourcelisters.ResourceClaimTemplateLister
	catalog   demand.Catalog
}

// review gates a pod only if it surely needs Kerf, so that no other pod ever
// waits for the controller. One that is missed is allocated all the same.
func (g gate) review(ctx context.Context, request *admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, error) {
	var pod corev1.Pod
	if err := json.Unmarshal(request.Object.Raw, &pod); err != nil {
		return nil, err
	}
	response := &admissionv1.AdmissionResponse{Allowed: true}
	ours := corev1.PodSchedulingGate{Name: v1alpha1.SchedulingGate}
	needsKerf := func(claim corev1.PodResourceClaim) bool { return g.isKerfs(g.specOf(ctx, request.Namespace, claim)) }
	if pod.Spec.NodeName != "" || slices.Contains(pod.Spec.SchedulingGates, ours) || !slices.ContainsFunc(pod.Spec.ResourceClaims, needsKerf) {
		return response, nil
	}
	var err error
	response.PatchType = new(admissionv1.PatchTypeJSONPatch)
	response.Patch, err = json.Marshal([]map[string]any{
		{"op": "add", "path": "/spec/schedulingGates", "value": append(pod.Spec.SchedulingGates, ours)},
	})
	return response, err
}

func (g gate) isKerfs(spec *resourceapi.ResourceClaimSpec) bool {
	if spec == nil {
		return false
	}
	claim, err := demand.Read(spec, "spec", g.catalog)
	return claim != nil || isFault(err)
}

func isFault(err error) bool {
	_, missing := errors.AsType[*demand.MissingClassError](err)
	return err != nil && !missing
}

func (g gate) specOf(ctx context.Context, namespace string, claim corev1.PodResourceClaim) *resourceapi.ResourceClaimSpec {
	api := g.client.ResourceV1()
	if name := claim.ResourceClaimName; name != nil {
		if found, err := api.ResourceClaims(namespace).Get(ctx, *name, metav1.GetOptions{}); err == nil {
			return &found.Spec
		}
	} else if name := claim.ResourceClaimTemplateName; name != nil {
		found, err := g.templates.ResourceClaimTemplates(namespace).Get(*name)
		if err != nil {
			// It often comes in the same manifest, a moment before the pod.
			found, err = api.ResourceClaimTemplates(namespace).Get(ctx, *name, metav1.GetOptions{})
		}
		if err == nil {
			return &found.Spec.Spec
		}
	}
	return nil
}
