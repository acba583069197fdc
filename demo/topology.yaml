# Run with defaultPolicy=Topology, on a node whose links are scored by an annotation.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: two-gpus}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly: {deviceClassName: gpu.kerf.dev, count: 2}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: one-gpu}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly: {deviceClassName: gpu.kerf.dev}
---
apiVersion: v1
kind: Pod
metadata: {name: two-gpus}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: two-gpus}]
  containers: [{name: main, image: "cuda-workload:demo", args: [info, work], resources: {claims: [{name: gpu}]}}]
---
apiVersion: v1
kind: Pod
metadata: {name: one-gpu}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpu}]
  containers: [{name: main, image: "cuda-workload:demo", args: [info, work], resources: {claims: [{name: gpu}]}}]
