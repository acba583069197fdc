# Takes all of mixed-fleet.yaml but one GPU.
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
apiVersion: apps/v1
kind: Deployment
metadata: {name: filler}
spec:
  replicas: 13
  selector: {matchLabels: {app: filler}}
  template:
    metadata:
      labels: {app: filler}
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpu}]
      containers: [{name: main, image: "cuda-workload:demo", args: [work], resources: {claims: [{name: gpu}]}}]
