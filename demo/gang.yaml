# Two pods that start together or not at all, as KAI's users write them.
apiVersion: v1
kind: Pod
metadata:
  name: worker-0
  annotations: {kai-scheduler.nvidia.com/gang-name: training, kai-scheduler.nvidia.com/gang-size: "2"}
spec:
  schedulerName: kai-scheduler
  containers: [{name: main, image: "cuda-workload:demo", args: [work], resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: worker-1
  annotations: {kai-scheduler.nvidia.com/gang-name: training, kai-scheduler.nvidia.com/gang-size: "2"}
spec:
  schedulerName: kai-scheduler
  containers: [{name: main, image: "cuda-workload:demo", args: [work], resources: {limits: {nvidia.com/gpu: 1}}}]
