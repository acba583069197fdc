package e2e_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/tests/cluster"
)

// auditor replays every version of every claim, and adds up memory by itself.
type auditor struct {
	sync.Mutex
	memory     map[string]map[string]int64
	overbooked error
}

func (s scene) audit(gpuMemory int64) *auditor {
	claims := kube.Client.ResourceV1().ResourceClaims(s.Name)
	start, err := claims.List(s.Context(), metav1.ListOptions{})
	s.must(err)
	changes, err := watchtools.NewRetryWatcherWithContext(s.t.Context(), start.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: claims.Watch})
	s.must(err)
	a := &auditor{memory: map[string]map[string]int64{}}
	go func() {
		for change := range changes.ResultChan() {
			if claim, ok := change.Object.(*resourceapi.ResourceClaim); ok {
				a.note(claim, change.Type == watch.Deleted, gpuMemory)
			}
		}
	}()
	return a
}

func (a *auditor) note(claim *resourceapi.ResourceClaim, deleted bool, gpuMemory int64) {
	a.Lock()
	defer a.Unlock()
	if delete(a.memory, claim.Name); deleted || claim.Status.Allocation == nil {
		return
	}
	own := map[string]int64{}
	for _, result := range claim.Status.Allocation.Devices.Results {
		memory := result.ConsumedCapacity["memory"]
		own[result.Pool+"/"+result.Device] += memory.Value()
	}
	a.memory[claim.Name] = own
	for device := range own {
		var booked int64
		for _, other := range a.memory {
			booked += other[device]
		}
		if booked > gpuMemory {
			a.overbooked = fmt.Errorf("with claim %s, %s has %d bytes booked", claim.Name, device, booked)
		}
	}
}

func (a *auditor) allocated() (int, error) {
	a.Lock()
	defer a.Unlock()
	return len(a.memory), a.overbooked
}

// 500 pods want one or two quarters of a GPU, and there is room for 448 quarters.
func TestABurstWithTheControllerKilledOverbooksAndStrandsNothing(t *testing.T) {
	const pods, quarters = 500, 14 * 8 * 4
	s := newScene(t)
	s.addNodes(`[{name: burst, replicas: 14, gpus: {product: NVIDIA A100, count: 8, memory: 40Gi}}]`)
	s.apply(template("amount", asks(capacity("memory: 10Gi"))), template("percent", asks(), config("memoryPercent: 25")))
	auditor := s.audit(40 << 30)

	var creators errgroup.Group
	creators.Go(func() error {
		var group errgroup.Group
		group.SetLimit(10)
		random := rand.New(rand.NewPCG(1, 2))
		for i := range pods {
			var object corev1.Pod
			claims := []string{"amount", "amount", "percent", "amount percent"}[random.IntN(4)]
			group.Go(func() error {
				err := yaml.Unmarshal([]byte(pod(fmt.Sprint("p", i), claims, onSimulatedNodes)), &object)
				if err == nil {
					_, err = kube.Client.CoreV1().Pods(s.Name).Create(s.Context(), &object, metav1.CreateOptions{})
				}
				return err
			})
		}
		return group.Wait()
	})
	reach := func(count int) int {
		var allocated int
		s.eventually(func() error {
			if allocated, _ = auditor.allocated(); allocated < count {
				return fmt.Errorf("only %d claims are allocated", allocated)
			}
			return nil
		})
		return allocated
	}
	killedAt := reach(40)
	s.must(kube.Signal("kerf-controller", syscall.SIGKILL))
	if killedAt >= quarters {
		t.Fatal("the burst was over before the kill")
	}
	replacedAt := reach(killedAt + 100)
	s.kubectl("delete", "pod", "--namespace="+cluster.KerfNamespace, s.leader().Name, "--wait=false")
	t.Logf("killed at %d allocated claims, and the leader replaced at %d", killedAt, replacedAt)
	s.must(creators.Wait())

	s.eventually(func() error { return s.settled(auditor, quarters) })
	// What the first pods leave must go to those that wait.
	for _, name := range s.runningPods()[:40] {
		s.must(kube.Client.CoreV1().Pods(s.Name).Delete(s.Context(), name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	}
	s.eventually(func() error { return s.settled(auditor, quarters) })
	_, overbooked := auditor.allocated()
	s.must(overbooked)
	s.kubectl("rollout", "status", "--namespace="+cluster.KerfNamespace, "deployment/kerf-controller", "--timeout=90s")
}

func (s scene) pods() []corev1.Pod {
	list, err := kube.Client.CoreV1().Pods(s.Name).List(s.Context(), metav1.ListOptions{})
	s.must(err)
	return list.Items
}

func (s scene) runningPods() (names []string) {
	for _, pod := range s.pods() {
		if pod.Status.Phase == corev1.PodRunning {
			names = append(names, pod.Name)
		}
	}
	return names
}

// settled holds when every quarter is allocated, and each to a running pod.
func (s scene) settled(auditor *auditor, quarters int) error {
	allocated, _ := auditor.allocated()
	if allocated != quarters {
		return fmt.Errorf("%d of %d quarters are allocated", allocated, quarters)
	}
	used := 0
	for _, pod := range s.pods() {
		if pod.Status.Phase == corev1.PodRunning {
			used += len(pod.Spec.ResourceClaims)
		}
	}
	if used != quarters {
		return fmt.Errorf("running pods use %d of %d allocated quarters", used, quarters)
	}
	return nil
}

func TestWhileTheControllerIsDownOnlyKerfsPodsWait(t *testing.T) {
	s := newScene(t)
	s.addNodes(twoNodes)
	s.addNIC("big")
	s.must(kube.UpgradeChart("controller.replicas=0"))
	t.Cleanup(func() { s.must(kube.InstallKerf()) })
	s.kubectl("wait", "--for=delete", "pod", "--namespace="+cluster.KerfNamespace, "--selector=app.kubernetes.io/component=controller", "--timeout=90s")
	s.apply(template("nic", asksNIC), template("share", asks(), config("memoryPercent: 25")),
		pod("missed", "share", onSimulatedNodes), pod("plain", "", onSimulatedNodes), pod("nic", "nic", onSimulatedNodes))
	s.runs("plain")
	s.runs("nic")
	s.told("missed", "FailedScheduling", "only kerf-controller allocates")
	s.must(kube.InstallKerf())
	s.runsWith("missed", "*/gpu-?=4Gi")
}
