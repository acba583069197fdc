# Four pods share one GPU. Each fills its 10Gi, is refused more, and works on.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: ten-gi}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.kerf.dev
          capacity: {requests: {memory: 10Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: share-1}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: ten-gi}]
  containers:
  - name: main
    image: cuda-workload:demo
    args: [info, fill, work]
    resources: {claims: [{name: gpu}]}
---
apiVersion: v1
kind: Pod
metadata: {name: share-2}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: ten-gi}]
  containers:
  - name: main
    image: cuda-workload:demo
    args: [info, fill, work]
    resources: {claims: [{name: gpu}]}
---
apiVersion: v1
kind: Pod
metadata: {name: share-3}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: ten-gi}]
  containers:
  - name: main
    image: cuda-workload:demo
    args: [info, fill, work]
    resources: {claims: [{name: gpu}]}
---
apiVersion: v1
kind: Pod
metadata: {name: share-4}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: ten-gi}]
  containers:
  - name: main
    image: cuda-workload:demo
    args: [info, fill, work]
    resources: {claims: [{name: gpu}]}
