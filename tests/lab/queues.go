package lab

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/tests/checkout"
)

// InstallAPI stands in for the CRD of another tool's kind, and returns what removes it again.
func (n Namespace) InstallAPI(group, version, kind, scope string) (remove func() error, err error) {
	name := strings.ToLower(kind) + "s." + group
	_, err = n.Run(fmt.Sprintf(`{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": %q},
		"spec": {"group": %q, "scope": %q, "names": {"kind": %q, "plural": %q}, "versions": [{"name": %q, "served": true, "storage": true,
		"schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`,
		name, group, scope, kind, strings.ToLower(kind)+"s", version), "kubectl", "apply", "-f", "-")
	if err == nil {
		_, err = n.Kubectl("wait", "--for=condition=Established", "crd/"+name)
	}
	return func() error {
		_, err := n.Kubectl("delete", "crd", name)
		return err
	}, err
}

// ClusterEvent is Event for an object that is in no namespace.
func (n Namespace) ClusterEvent(object, reason, text string) (string, error) {
	return Namespace{n.Cluster, metav1.NamespaceDefault}.Event(object, reason, text)
}

func (b bench) scale(deployment string, replicas int) error {
	b.say("$ kubectl scale deployment %s --replicas=%d", deployment, replicas)
	return b.do("scale", "deployment", deployment, fmt.Sprint("--replicas=", replicas))
}

// awaitRunning takes how many pods of each app must run.
func (b bench) awaitRunning(want map[string]int) error {
	return b.Await(Patience, func() error {
		pods, err := b.Client.CoreV1().Pods(b.Name).List(b.Context(), metav1.ListOptions{LabelSelector: "app"})
		running := map[string]int{}
		for _, pod := range pods.Items {
			if pod.Status.Phase == corev1.PodRunning {
				running[pod.Labels["app"]]++
			}
		}
		if err != nil || !maps.Equal(running, want) {
			return errors.Join(err, fmt.Errorf("running are %v, not %v", running, want))
		}
		return nil
	})
}

func ownQueues(b bench) (err error) {
	defer func() { err = errors.Join(err, b.do("delete", "-f", checkout.Path("demo/queues.yaml"))) }()
	if err := errors.Join(b.apply("queues.yaml"), lendAndReclaim(b, "queues-workloads.yaml")); err != nil {
		return err
	}
	return b.Await(Patience, func() error {
		table, err := b.Kubectl("get", "queues.kerf.dev")
		if err == nil && !regexp.MustCompile(`ai-training +4 +4 +4 +1 +5 .*\ndefault +2 +2 +0 +1 .*\nhigh-priority +8 +8 +8 +2 +10 `).MatchString(table) {
			err = fmt.Errorf("the queues show\n%s", table)
		}
		return err
	})
}

func volcanoQueues(b bench) (err error) {
	remove, err := b.InstallAPI("scheduling.volcano.sh", "v1beta1", "Queue", "Cluster")
	defer func() { err = errors.Join(err, remove()) }()
	if err = errors.Join(err, b.apply("queues-volcano.yaml")); err != nil {
		return err
	}
	if _, err := b.ClusterEvent("high-priority", v1alpha1.ReasonQuotaNotEnforced, "Not enforced: cpu"); err != nil {
		return err
	}
	b.say("an event warns that Kerf does not enforce the queue's quota of CPU")
	return lendAndReclaim(b, "queues-volcano-workloads.yaml")
}

func lendAndReclaim(b bench, workloads string) error {
	const high, training, others = "high-priority", "ai-training", "default"
	if err := b.apply(workloads); err != nil {
		return err
	}
	for _, stage := range []struct {
		deployment string
		replicas   int
		running    map[string]int
		lesson     string
	}{
		{"", 0, map[string]int{high: 8, training: 4}, "the limits hold, with two GPUs idle"},
		{others, 6, map[string]int{high: 8, training: 4, others: 2}, "default gets those two"},
		{high, 0, map[string]int{training: 4, others: 6}, "idle GPUs are lent"},
		{high, 10, map[string]int{high: 5, training: 3, others: 6}, "ai-training gives one back; default need not"},
		{others, 2, map[string]int{high: 8, training: 4, others: 2}, "the rest come back as default's pods end"},
	} {
		if stage.deployment != "" {
			if err := b.scale(stage.deployment, stage.replicas); err != nil {
				return err
			}
		}
		if err := b.awaitRunning(stage.running); err != nil {
			return err
		}
		b.say("%s %d, %s %d, %s %d: %s", high, stage.running[high], training, stage.running[training], others, stage.running[others], stage.lesson)
	}
	return nil
}
