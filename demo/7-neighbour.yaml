# Takes 30Gi of every GPU, so that the pod in 7-waiter.yaml fits nowhere.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: most-of-all}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.kerf.dev
          allocationMode: All
          capacity: {requests: {memory: 30Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: neighbour}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: most-of-all}]
  containers:
  - name: main
    image: cuda-workload:demo
    args: [info, work]
    resources: {claims: [{name: gpu}]}
