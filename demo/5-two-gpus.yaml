# Shares of two GPUs. The selector leaves GPUs 3, 4 and 6, and only the last two
# are on one NUMA node.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: any-two}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.kerf.dev
          count: 2
          capacity: {requests: {memory: 4Gi}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: chosen-two}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.kerf.dev
          count: 2
          capacity: {requests: {memory: 4Gi}}
          selectors:
          - cel: {expression: 'device.attributes["gpu.kerf.dev"].index in [3, 4, 6]'}
      constraints:
      - matchAttribute: resource.kubernetes.io/numaNode
---
apiVersion: v1
kind: Pod
metadata: {name: any-two}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: any-two}]
  containers:
  - name: main
    image: cuda-workload:demo
    args: [info, work]
    resources: {claims: [{name: gpu}]}
---
apiVersion: v1
kind: Pod
metadata: {name: chosen-two}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: chosen-two}]
  containers:
  - name: main
    image: cuda-workload:demo
    args: [info, work]
    resources: {claims: [{name: gpu}]}
