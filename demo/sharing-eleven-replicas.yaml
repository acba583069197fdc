# A claim with no capacity takes one replica of a time-sliced or MPS GPU. With
# ten replicas, ten of these pods run and the eleventh waits.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: replica}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.kerf.dev
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: replicas}
spec:
  replicas: 11
  selector:
    matchLabels: {app: replicas}
  template:
    metadata:
      labels: {app: replicas}
    spec:
      # kerf-node publishes these, as GPU Feature Discovery would.
      nodeSelector: {nvidia.com/gpu.family: ampere, nvidia.com/gpu.count: "1"}
      resourceClaims: [{name: gpu, resourceClaimTemplateName: replica}]
      containers:
      - name: main
        image: cuda-workload:demo
        args: [info, threads, work]
        resources: {claims: [{name: gpu}]}
