# The queues of queues.yaml as Volcano's users write them, for queues-volcano-workloads.yaml.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: default}
spec: {weight: 1, reclaimable: false}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: high-priority}
spec:
  weight: 10
  capability: {cpu: "64", nvidia.com/gpu: 8}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: ai-training}
spec:
  weight: 5
  capability: {nvidia.com/gpu: 4}
