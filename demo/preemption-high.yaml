# After preemption-low.yaml: it evicts one of the two halves.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: gpu-high}
value: 1000
---
apiVersion: v1
kind: Pod
metadata: {name: high}
spec:
  priorityClassName: gpu-high
  resourceClaims: [{name: gpu, resourceClaimTemplateName: half}]
  containers: [{name: main, image: "cuda-workload:demo", args: [info, work], resources: {claims: [{name: gpu}]}}]
