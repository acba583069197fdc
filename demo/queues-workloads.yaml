# A Deployment for each queue of queues.yaml. The last names none, so it is in default.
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
metadata: {name: high-priority}
spec:
  replicas: 10
  selector: {matchLabels: {app: high-priority}}
  template:
    metadata:
      labels: {app: high-priority, kerf.dev/queue: high-priority}
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpu}]
      containers: [{name: main, image: "cuda-workload:demo", args: [work], resources: {claims: [{name: gpu}]}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ai-training}
spec:
  replicas: 5
  selector: {matchLabels: {app: ai-training}}
  template:
    metadata:
      labels: {app: ai-training, kerf.dev/queue: ai-training}
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpu}]
      containers: [{name: main, image: "cuda-workload:demo", args: [work], resources: {claims: [{name: gpu}]}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: default}
spec:
  replicas: 0
  selector: {matchLabels: {app: default}}
  template:
    metadata:
      labels: {app: default}
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpu}]
      containers: [{name: main, image: "cuda-workload:demo", args: [work], resources: {claims: [{name: gpu}]}}]
