package translate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// record is what a pod asks of other tools, in their terms. Its claims follow
// from it alone. Pods store it, so later releases must still read it.
type record struct {
	// Containers has those that ask, in the order in which they start.
	Containers  []containerRecord `json:"containers"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type containerRecord struct {
	Name   string              `json:"name"`
	Role   role                `json:"role,omitempty"`
	Limits corev1.ResourceList `json:"limits,omitempty"`
	Env    map[string]string   `json:"env,omitempty"`
}

type role string

const (
	roleApp     role = ""
	roleInit    role = "init"
	roleSidecar role = "sidecar"
)

// containers yields a pod's containers, the init containers first.
func containers(spec *corev1.PodSpec) iter.Seq2[*corev1.Container, role] {
	return func(yield func(*corev1.Container, role) bool) {
		for i := range spec.InitContainers {
			container, kind := &spec.InitContainers[i], roleInit
			if ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
				kind = roleSidecar
			}
			if !yield(container, kind) {
				return
			}
		}
		for i := range spec.Containers {
			if !yield(&spec.Containers[i], roleApp) {
				return
			}
		}
	}
}

// storedRecord is empty for a pod that was never translated.
func storedRecord(annotations map[string]string) record {
	var stored record
	if json.Unmarshal([]byte(annotations[v1alpha1.AnnotationTranslatedFrom]), &stored) != nil {
		return record{}
	}
	return stored
}

func (r record) limitsOf(container string) corev1.ResourceList {
	for _, c := range r.Containers {
		if c.Name == container {
			return c.Limits
		}
	}
	return nil
}

// gather reads a pod. What an earlier translation took out of it still counts.
func gather(annotations map[string]string, spec *corev1.PodSpec, mayDisableLimiter bool) (r record, warnings []string, err error) {
	earlier := storedRecord(annotations)
	r.Annotations = map[string]string{}
	for _, name := range annotationNames {
		if value := annotations[name]; value != "" {
			r.Annotations[name] = value
		}
	}
	if (r.Annotations[kaiFraction] != "" || r.Annotations[kaiMemory] != "") && len(spec.Containers) > 0 {
		// Another webhook may have put a container in front since.
		r.Annotations[kaiContainer] = cmp.Or(r.Annotations[kaiContainer], earlier.Annotations[kaiContainer], spec.Containers[0].Name)
	}
	for container, kind := range containers(spec) {
		limits, fault := limitsOf(container)
		err = errors.Join(err, inContainer(container.Name, fault))
		if len(limits) == 0 {
			limits = earlier.limitsOf(container.Name)
		}
		if len(limits) == 0 && container.Name != r.Annotations[kaiContainer] {
			continue
		}
		env, ignored := limiterEnv(container, mayDisableLimiter)
		warnings = append(warnings, ignored...)
		r.Containers = append(r.Containers, containerRecord{container.Name, kind, limits, env})
	}
	return r, warnings, err
}

func inContainer(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("container %q: %w", name, err)
}

// limitsOf returns a container's resources of other tools.
func limitsOf(container *corev1.Container) (corev1.ResourceList, error) {
	found := corev1.ResourceList{}
	for _, list := range []corev1.ResourceList{container.Resources.Requests, container.Resources.Limits} {
		list = withFraction(list)
		for _, name := range slices.Sorted(maps.Keys(list)) {
			if !isTranslated(name) {
				continue
			}
			if request, both := found[name]; both && !request.Equal(list[name]) {
				return nil, fmt.Errorf("%s: the request is %s and the limit is %s; make them equal, or leave the request out", name, show(request), show(list[name]))
			}
			found[name] = list[name]
		}
	}
	return found, nil
}

// withFraction undoes hideFraction. A stand-in that is not beside a zero is
// left over from an earlier kubectl apply.
func withFraction(list corev1.ResourceList) corev1.ResourceList {
	thousandths, hidden := list[v1alpha1.ResourceGPUThousandths]
	if !hidden {
		return list
	}
	list = maps.Clone(list)
	delete(list, v1alpha1.ResourceGPUThousandths)
	if count, found := list[GPU]; found && count.IsZero() {
		list[GPU] = *resource.NewMilliQuantity(thousandths.Value(), resource.DecimalSI)
	}
	return list
}

func stripLimits(container *corev1.Container) {
	translated := func(name corev1.ResourceName, _ resource.Quantity) bool { return isTranslated(name) }
	maps.DeleteFunc(container.Resources.Limits, translated)
	maps.DeleteFunc(container.Resources.Requests, translated)
}

// LimitsHold says why a wish to switch the limiter off is ignored.
const LimitsHold = "the limits hold, because the namespace is not among the limiterOptOutNamespaces of Kerf's chart"

// UnreadVariables warns of HAMi's variables in containers with claims of their
// own, where they do nothing.
func UnreadVariables(spec *corev1.PodSpec) []string {
	var warnings []string
	for container := range containers(spec) {
		if env, _ := limiterEnv(container, true); len(container.Resources.Claims) > 0 && isTrue(env[envDisableControl]) {
			warnings = append(warnings, fmt.Sprintf("container %q: %s is ignored beside a claim; set disableLimiter in the claim's GPUConfig", container.Name, envDisableControl))
		}
	}
	return warnings
}

// limiterEnv returns those of the limiter's variables that take effect.
func limiterEnv(container *corev1.Container, mayDisableLimiter bool) (env map[string]string, warnings []string) {
	env = map[string]string{}
	ignore := func(name, why string) {
		delete(env, name)
		warnings = append(warnings, fmt.Sprintf("container %q: %s is ignored: %s", container.Name, name, why))
	}
	for _, variable := range container.Env {
		if variable.Name != envDisableControl && variable.Name != envCorePolicy {
			continue
		}
		if env[variable.Name] = variable.Value; variable.ValueFrom != nil {
			ignore(variable.Name, "admission can't read valueFrom; write the value in the pod")
		}
	}
	if isTrue(env[envDisableControl]) && !mayDisableLimiter {
		ignore(envDisableControl, LimitsHold)
	}
	return env, warnings
}

func isTrue(text string) bool {
	value, _ := strconv.ParseBool(text)
	return value
}
