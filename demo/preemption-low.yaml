# Beside mixed-filler.yaml, two halves of low priority share the last GPU.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: gpu-low}
value: -10
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: half}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly: {deviceClassName: gpu.kerf.dev, capacity: {requests: {cores: 50}}}
      config:
      - opaque:
          driver: gpu.kerf.dev
          parameters: {apiVersion: kerf.dev/v1alpha1, kind: GPUConfig, memoryPercent: 50}
---
apiVersion: v1
kind: Pod
metadata: {name: low-1}
spec:
  priorityClassName: gpu-low
  resourceClaims: [{name: gpu, resourceClaimTemplateName: half}]
  containers: [{name: main, image: "cuda-workload:demo", args: [info, work], resources: {claims: [{name: gpu}]}}]
---
apiVersion: v1
kind: Pod
metadata: {name: low-2}
spec:
  priorityClassName: gpu-low
  resourceClaims: [{name: gpu, resourceClaimTemplateName: half}]
  containers: [{name: main, image: "cuda-workload:demo", args: [info, work], resources: {claims: [{name: gpu}]}}]
