# Waits while the pod in 7-neighbour.yaml runs, and starts when that is deleted.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: twenty-gi}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.kerf.dev
          capacity: {requests: {memory: 20Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: waiter}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: twenty-gi}]
  containers:
  - name: main
    image: cuda-workload:demo
    args: [info, work]
    resources: {claims: [{name: gpu}]}
