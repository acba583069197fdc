package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/tests/checkout"
)

// localController runs the chart's controller pod as a process, where no node
// can run containers. It has the pod's arguments and the pod's token.
type localController struct {
	mutex sync.Mutex
	pod   types.UID
	end   func()
}

func isController(pod *corev1.Pod) bool {
	return pod.Namespace == KerfNamespace && pod.Spec.ServiceAccountName == "kerf-controller"
}

// start succeeds once the pod's process is ready.
func (l *localController) start(c *Cluster, pod *corev1.Pod) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.pod != pod.UID {
		kubeconfig, err := c.podKubeconfig(pod)
		if err != nil {
			return err
		}
		// Both would want the same ports.
		if l.end != nil {
			l.end()
		}
		ctx, cancel := context.WithCancel(c.ctx)
		var running sync.WaitGroup
		running.Go(func() { keepRunning(ctx, c, pod, kubeconfig) })
		l.pod, l.end = pod.UID, func() { cancel(); running.Wait() }
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + hostIP + ":8081/readyz")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the controller answers %s", response.Status)
	}
	return nil
}

func (l *localController) stop(pod *corev1.Pod) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.pod == pod.UID {
		l.end()
	}
}

func keepRunning(ctx context.Context, c *Cluster, pod *corev1.Pod, kubeconfig string) {
	log, err := c.logFile("kerf-controller")
	if err != nil {
		c.fail(err)
		return
	}
	defer log.Close()
	args := append([]string{"--kubeconfig=" + kubeconfig, "--pod-name=" + pod.Name, "--namespace=" + pod.Namespace}, pod.Spec.Containers[0].Args...)
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		command := c.command(checkout.Path("bin/kerf-controller"), args...)
		command.Stdout, command.Stderr = log, log
		if err := command.Start(); err != nil {
			c.fail(err)
			return
		}
		disarm := context.AfterFunc(ctx, func() { _ = command.Process.Signal(syscall.SIGTERM) })
		_ = command.Wait()
		disarm()
	}
}

func isHook(pod *corev1.Pod) bool {
	return pod.Namespace == KerfNamespace && pod.Spec.ServiceAccountName == "kerf-ungate"
}

// runHook runs the pod of the chart's hook as a process, to its end.
func (c *Cluster) runHook(pod *corev1.Pod) (corev1.PodPhase, error) {
	kubeconfig, err := c.podKubeconfig(pod)
	if err != nil {
		return "", err
	}
	container := pod.Spec.Containers[0]
	args := slices.Concat(container.Command[1:], container.Args, []string{"--kubeconfig=" + kubeconfig})
	if output, err := c.command(checkout.Path("bin", container.Command[0]), args...).CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "pod %s: %v\n%s", pod.Name, err, output)
		return corev1.PodFailed, nil
	}
	return corev1.PodSucceeded, nil
}

func (c *Cluster) podKubeconfig(pod *corev1.Pod) (string, error) {
	token, err := c.PodToken(pod)
	path := c.kubeconfig(pod.Name)
	return path, errors.Join(err, c.writeKubeconfig(path, hostIP, token))
}

// PodToken returns a token like the one that the kubelet gives a pod.
func (c *Cluster) PodToken(pod *corev1.Pod) (string, error) {
	request, err := c.Client.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(c.ctx, pod.Spec.ServiceAccountName, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{
			ExpirationSeconds: new(int64(30 * 24 * time.Hour / time.Second)),
			BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
		},
	}, metav1.CreateOptions{})
	return request.Status.Token, err
}
