# Workloads as they are written for KAI, and a fraction as tutorials write it.
apiVersion: apps/v1
kind: Deployment
metadata: {name: halves}
spec:
  replicas: 2
  selector: {matchLabels: {app: halves}}
  template:
    metadata:
      labels: {app: halves}
    spec:
      schedulerName: kai-scheduler
      containers:
      - name: main
        image: cuda-workload:demo
        args: [info, fill, work]
        resources:
          limits:
            nvidia.com/gpu: 0.5
---
apiVersion: v1
kind: Pod
metadata:
  name: two-thirds
  annotations:
    gpu-fraction: "0.66"
    gpu-fraction-num-devices: "2"
spec:
  schedulerName: kai-scheduler
  containers:
  - name: main
    image: cuda-workload:demo
    args: [info, fill, work]
---
apiVersion: v1
kind: Pod
metadata:
  name: behind-a-proxy
  annotations:
    gpu-memory: "30000"
    gpu-fraction-container-name: model
spec:
  schedulerName: kai-scheduler
  containers:
  - name: proxy
    image: cuda-workload:demo
    command: [pause]
  - name: model
    image: cuda-workload:demo
    args: [info, fill, work]
