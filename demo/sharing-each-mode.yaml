# A pod for each mode of sharing-values.yaml.
---
# MIG instances are in a class of their own.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: instance}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: mig.kerf.dev
          selectors:
          - cel: {expression: 'device.attributes["gpu.kerf.dev"].migProfile == "1g.5gb"'}
---
apiVersion: v1
kind: Pod
metadata: {name: instance}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: instance}]
  containers:
  - name: main
    image: cuda-workload:demo
    args: [threads, fill, work]
    resources: {claims: [{name: gpu}]}
---
# Whatever a claim asks of an exclusive GPU, it gets all of it.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: exclusive}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.kerf.dev
          selectors:
          - cel: {expression: 'device.attributes["gpu.kerf.dev"].sharingMode == "Exclusive"'}
          capacity: {requests: {memory: 1Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: exclusive}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: exclusive}]
  containers:
  - name: main
    image: cuda-workload:demo
    args: [fill, work]
    resources: {claims: [{name: gpu}]}
---
# Two shares of 30Gi on 40Gi. Together they still get only 40Gi.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: overbooked}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.kerf.dev
          selectors:
          - cel: {expression: 'device.attributes["gpu.kerf.dev"].bookableMemoryPercent > 100'}
          capacity: {requests: {memory: 30Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: overbooked-a}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: overbooked}]
  containers:
  - name: main
    image: cuda-workload:demo
    args: [info, fill, work]
    resources: {claims: [{name: gpu}]}
---
apiVersion: v1
kind: Pod
metadata: {name: overbooked-b}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: overbooked}]
  containers:
  - name: main
    image: cuda-workload:demo
    args: [info, fill, work]
    resources: {claims: [{name: gpu}]}
---
# Under MPS a claim may ask for more than an equal part.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: unequal}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.kerf.dev
          selectors:
          - cel: {expression: 'device.attributes["gpu.kerf.dev"].sharingMode == "MPS"'}
          capacity: {requests: {memory: 24Gi, cores: 50}}
---
apiVersion: v1
kind: Pod
metadata: {name: unequal}
spec:
  securityContext: {runAsUser: 1000}
  resourceClaims: [{name: gpu, resourceClaimTemplateName: unequal}]
  containers:
  - name: main
    image: cuda-workload:demo
    args: [info, threads, work]
    resources: {claims: [{name: gpu}]}
