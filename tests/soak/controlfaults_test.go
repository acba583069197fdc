package soak_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/tests/cluster"
)

func (s *soak) leaseHolder() (string, error) {
	lease, err := s.Client.CoordinationV1().Leases(cluster.KerfNamespace).Get(s.ctx, controller, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return ptr.Deref(lease.Spec.HolderIdentity, ""), nil
}

// leader waits until the pod that holds the Lease has a process.
func (s *soak) leader() (pod string, pid int, err error) {
	err = s.await(func() (err error) {
		if pod, err = s.leaseHolder(); err != nil {
			return err
		}
		for _, pid = range s.PIDs(controller) {
			if environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid)); bytes.Contains(environment, []byte("POD_NAME="+pod+"\x00")) {
				return nil
			}
		}
		return fmt.Errorf("the leader %q has no process", pod)
	})
	return pod, pid, err
}

// nextAllocation returns as a claim is allocated, which is when a leader has writes under way.
func (s *soak) nextAllocation() error {
	select {
	case <-s.allocated:
	case <-s.ctx.Done():
	}
	return s.ctx.Err()
}

// busyLeader is leader, at a random moment soon after an allocation.
func (i *injection) busyLeader() (pod string, pid int, err error) {
	if err := i.nextAllocation(); err != nil {
		return "", 0, err
	}
	pod, pid, err = i.leader()
	sleep(i.ctx, upTo(i.random, 20*time.Millisecond))
	return pod, pid, err
}

// plainPodRuns is for while Kerf can't answer.
func (i *injection) plainPodRuns() error {
	pod := newPod(i.id, simulatedPool)
	pod.Labels = map[string]string{passing: "yes"}
	if err := i.create(pod); err != nil {
		return err
	}
	err := i.await(func() error { _, err := i.started([]*corev1.Pod{pod}); return err })
	if err != nil {
		return fmt.Errorf("broken rule %q: %w", othersNeverWait, err)
	}
	return i.remove(pod)
}

func killController(i *injection) error {
	_, pid, err := i.busyLeader()
	if err != nil {
		return err
	}
	// The other replica stands still meanwhile, so that nothing of Kerf's serves.
	others := slices.DeleteFunc(i.PIDs(controller), func(other int) bool { return other == pid })
	defer pause(others...)()
	return errors.Join(syscall.Kill(pid, syscall.SIGKILL), i.plainPodRuns())
}

// pause returns what wakes the processes, if the kubelet hasn't replaced them by then.
func pause(pids ...int) (wake func()) {
	send := func(signal syscall.Signal) {
		for _, pid := range pids {
			_ = syscall.Kill(pid, signal)
		}
	}
	send(syscall.SIGSTOP)
	return func() { send(syscall.SIGCONT) }
}

func pauseLeader(i *injection) error {
	paused, pid, err := i.busyLeader()
	if err != nil {
		return err
	}
	defer pause(pid)()
	err = errors.Join(i.plainPodRuns(), i.await(func() error {
		// The kubelet may find it dead first, and the new process then has its name.
		if holder, err := i.leaseHolder(); syscall.Kill(pid, 0) == nil && (err != nil || holder == paused) {
			return errors.Join(err, errors.New("the paused leader still holds the Lease"))
		}
		return nil
	}))
	if err != nil {
		return err
	}
	// It wakes with a ledger that lacks its successor's allocations.
	if err = i.nextAllocation(); syscall.Kill(pid, 0) != nil {
		i.t.Log("the kubelet replaced the paused leader before it woke")
	}
	return err
}

func restartAPIServer(i *injection) error {
	if err := i.nextAllocation(); err != nil {
		return err
	}
	return i.Restart("kube-apiserver")
}

func deleteNode(i *injection) (err error) {
	node := simulated[i.random.IntN(len(simulated))]
	if err := errors.Join(i.nextAllocation(), removers[node.Object.Name]()); err != nil {
		return err
	}
	// Its pods' owners delete them, as they would after any loss.
	sleep(i.ctx, 2*time.Second+upTo(i.random, 4*time.Second))
	removers[node.Object.Name], err = i.AddNode(node)
	return err
}

// forceDeletePods frees claims in the API server while their containers still run.
func forceDeletePods(i *injection) error {
	for _, pool := range []string{realPool, simulatedPool, realPool} {
		err := i.await(func() error {
			pods, err := i.Client.CoreV1().Pods(i.Name).List(i.ctx, metav1.ListOptions{LabelSelector: passing, FieldSelector: "status.phase=Running"})
			if err != nil {
				return err
			}
			for _, pod := range pods.Items {
				if isLive(&pod) && len(pod.Spec.ResourceClaims) > 0 && pod.Spec.NodeSelector["pool"] == pool {
					return i.Client.CoreV1().Pods(i.Name).Delete(i.ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})
				}
			}
			return fmt.Errorf("no pod runs in the pool %s", pool)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// expireCertificate leaves things as a year with no controller would: the
// Secret has an expired certificate, and the API server trusts only that.
func expireCertificate(i *injection) error {
	expired, key, err := expiredCertificate()
	if err != nil {
		return err
	}
	api := i.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	err = i.await(func() error {
		secret := &corev1.Secret{Data: map[string][]byte{"ca.crt": expired, corev1.TLSCertKey: expired, corev1.TLSPrivateKeyKey: key}}
		if _, err := i.Client.CoreV1().Secrets(cluster.KerfNamespace).Patch(i.ctx, controller, types.MergePatchType, asJSON(secret), metav1.PatchOptions{}); err != nil {
			return err
		}
		configuration, err := api.Get(i.ctx, controller, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for at := range configuration.Webhooks {
			configuration.Webhooks[at].ClientConfig.CABundle = expired
		}
		_, err = api.Update(i.ctx, configuration, metav1.UpdateOptions{})
		return err
	})
	if err = errors.Join(err, i.plainPodRuns()); err != nil {
		return err
	}
	translated := newPod("translated", simulatedPool)
	translated.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"nvidia.com/gpumem": resource.MustParse("1000")}
	return i.await(func() error {
		secret, err := i.Client.CoreV1().Secrets(cluster.KerfNamespace).Get(i.ctx, controller, metav1.GetOptions{})
		if err != nil || bytes.Equal(secret.Data[corev1.TLSCertKey], expired) {
			return errors.Join(err, errors.New("the certificate is still the expired one"))
		}
		// This webhook fails closed.
		_, err = i.Client.CoreV1().Pods(i.Name).Create(i.ctx, translated, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	})
}

func asJSON(object any) []byte {
	text, _ := json.Marshal(object)
	return text
}

func expiredCertificate() (certificate, key []byte, err error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		DNSNames: []string{controller + "." + cluster.KerfNamespace + ".svc"}, NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().Add(-time.Hour),
	}
	certificate, err = x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), errors.Join(err, keyErr)
}
