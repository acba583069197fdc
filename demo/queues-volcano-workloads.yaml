# A Deployment for each queue of queues-volcano.yaml. The last names none, so it is in default.
apiVersion: apps/v1
kind: Deployment
metadata: {name: high-priority}
spec:
  replicas: 10
  selector: {matchLabels: {app: high-priority}}
  template:
    metadata:
      labels: {app: high-priority}
      annotations: {scheduling.volcano.sh/queue-name: high-priority}
    spec:
      schedulerName: volcano
      containers: [{name: main, image: "cuda-workload:demo", args: [work], resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ai-training}
spec:
  replicas: 5
  selector: {matchLabels: {app: ai-training}}
  template:
    metadata:
      labels: {app: ai-training}
      annotations: {scheduling.volcano.sh/queue-name: ai-training}
    spec:
      schedulerName: volcano
      containers: [{name: main, image: "cuda-workload:demo", args: [work], resources: {limits: {nvidia.com/gpu: 1}}}]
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
      schedulerName: volcano
      containers: [{name: main, image: "cuda-workload:demo", args: [work], resources: {limits: {nvidia.com/gpu: 1}}}]
