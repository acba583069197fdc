package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// QueueKind is the kind of a Queue.
const QueueKind = "Queue"

// DefaultQueue takes the pods that name none, if it exists.
const DefaultQueue = "default"

// The labels and annotations by which a pod names its queue. Each is read from both.
const (
	LabelQueue        = "kerf.dev/queue"
	LabelKAIQueue     = "kai.scheduler/queue"
	LabelVolcanoQueue = "scheduling.volcano.sh/queue-name"
)

// The annotations that make pods of one namespace a gang.
const (
	AnnotationGangName = "kerf.dev/gang-name"
	AnnotationGangSize = "kerf.dev/gang-size"
	// AnnotationGangTopology names a node label, or cliqueID, of which the whole gang gets one value.
	AnnotationGangTopology = "kerf.dev/gang-topology"

	AnnotationKAIGangName     = "kai-scheduler.nvidia.com/gang-name"
	AnnotationKAIGangSize     = "kai-scheduler.nvidia.com/gang-size"
	AnnotationKAIPodGroup     = "pod-group-name"
	AnnotationVolcanoPodGroup = "scheduling.k8s.io/group-name"
)

// The reasons of the events on pods that are about gangs, queues and preemption.
const (
	ReasonInvalidGang    = "InvalidGang"
	ReasonInvalidQueue   = "InvalidQueue"
	ReasonPreempted      = "PreemptedForGPUs"
	ReasonGangRolledBack = "GangRolledBack"
)

// ReasonQuotaNotEnforced is the event on another tool's queue that limits more than GPUs.
const ReasonQuotaNotEnforced = "QuotaNotEnforced"

// Queue is a part of the cluster's GPUs. It is cluster-scoped. All amounts are in
// GPUs, and a share counts as the larger of its parts of memory and of cores.
type Queue struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   QueueSpec   `json:"spec,omitzero"`
	Status QueueStatus `json:"status,omitzero"`
}

// QueueSpec is what a queue may have.
type QueueSpec struct {
	// Guarantee is what it gets whenever it asks, if need be from queues that borrow.
	Guarantee *resource.Quantity `json:"guarantee,omitempty"`
	// Limit is what it never passes. The default is none.
	Limit *resource.Quantity `json:"limit,omitempty"`
	// Weight is its part of what is left after the guarantees. The default is 1.
	Weight *int32 `json:"weight,omitempty"`
	// Reclaimable lets its pods be evicted to give back what it borrows. The default is true.
	Reclaimable *bool `json:"reclaimable,omitempty"`
	// Parent names the queue whose part this one divides with its siblings.
	Parent string `json:"parent,omitempty"`
	// Namespaces are the only ones whose pods may use it. The default is all.
	Namespaces []string `json:"namespaces,omitempty"`
}

// QueueStatus counts a queue's children too.
type QueueStatus struct {
	Used resource.Quantity `json:"used"`
	// FairShare is what it may have now without borrowing. It is never more than it asks for.
	FairShare   resource.Quantity `json:"fairShare"`
	WaitingPods int               `json:"waitingPods"`
	// Fault says why the queue takes no pods.
	Fault string `json:"fault,omitempty"`
}
