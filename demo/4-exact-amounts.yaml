# Memory comes in steps of 1Mi, or as a percent of whichever GPU is chosen.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: tiny}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.kerf.dev
          capacity: {requests: {memory: 10Mi, cores: 30}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: thirty-percent}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.kerf.dev
      config:
      - opaque:
          driver: gpu.kerf.dev
          parameters: {apiVersion: kerf.dev/v1alpha1, kind: GPUConfig, memoryPercent: 30}
---
apiVersion: v1
kind: Pod
metadata: {name: tiny}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: tiny}]
  containers:
  - name: main
    image: cuda-workload:demo
    args: [info, fill, work]
    resources: {claims: [{name: gpu}]}
---
apiVersion: v1
kind: Pod
metadata: {name: thirty-percent}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: thirty-percent}]
  containers:
  - name: main
    image: cuda-workload:demo
    args: [info, fill, work]
    resources: {claims: [{name: gpu}]}
