package e2e_test

import (
	"fmt"
	"strings"
)

const onSimulatedNodes = `nodeSelector: {sim: "yes"}`

func prefers(node string) string {
	return "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, " +
		"preference: {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [" + node + "]}]}}]}}"
}

func request(name, fields string) string {
	return fmt.Sprintf("{name: %s, exactly: {deviceClassName: gpu.kerf.dev, %s}}", name, fields)
}

func capacity(amounts string) string { return "capacity: {requests: {" + amounts + "}}" }

func onGPU(index int) string {
	return fmt.Sprintf(`selectors: [{cel: {expression: 'device.attributes["gpu.kerf.dev"].index == %d'}}]`, index)
}

// asks is the devices of a claim with one request.
func asks(fields ...string) string {
	return "requests: [" + request("gpu", strings.Join(fields, ", ")) + "]"
}

func config(fields string) string {
	return fmt.Sprintf("config: [{opaque: {driver: gpu.kerf.dev, parameters: {apiVersion: kerf.dev/v1alpha1, kind: GPUConfig, %s}}}]", fields)
}

func claim(name string, devices ...string) string {
	return fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: %s}, spec: {devices: {%s}}}", name, strings.Join(devices, ", "))
}

func template(name string, devices ...string) string {
	return fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: %s}, spec: {spec: {devices: {%s}}}}",
		name, strings.Join(devices, ", "))
}

func class(name string, spec ...string) string {
	return fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: %s}, spec: {%s}}", name, strings.Join(spec, ", "))
}

// podSpec takes the names of templates, and of claims with "claim/" before them.
// Its container reports on the GPUs, fills the first, and works.
func podSpec(claims, more string, requests ...string) string {
	var references, uses []string
	for _, name := range strings.Fields(claims) {
		field := "resourceClaimTemplateName"
		if own, named := strings.CutPrefix(name, "claim/"); named {
			name, field = own, "resourceClaimName"
		}
		references, uses = append(references, fmt.Sprintf("{name: %s, %s: %[1]s}", name, field)), append(uses, "{name: "+name+"}")
	}
	program := "args: [info, fill, work]"
	if claims == "" {
		program = "command: [pause]"
	}
	return fmt.Sprintf("{resourceClaims: [%s], containers: [{name: main, image: 'cuda-workload:demo', %s, resources: {claims: [%s], requests: {%s}}}], %s}",
		strings.Join(references, ", "), program, strings.Join(uses, ", "), strings.Join(requests, ", "), more)
}

func podWith(name, spec string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: test}}, spec: %s}", name, spec)
}

func pod(name, claims, more string, requests ...string) string {
	return podWith(name, podSpec(claims, more, requests...))
}
