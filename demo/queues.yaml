# On mixed-fleet.yaml, with queues-workloads.yaml.
apiVersion: kerf.dev/v1alpha1
kind: Queue
metadata: {name: default}
spec: {weight: 1, reclaimable: false}
---
apiVersion: kerf.dev/v1alpha1
kind: Queue
metadata: {name: high-priority}
spec: {weight: 10, limit: 8}
---
apiVersion: kerf.dev/v1alpha1
kind: Queue
metadata: {name: ai-training}
spec: {weight: 5, limit: 4}
