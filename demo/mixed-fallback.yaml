# After mixed-selectors.yaml: each pod gets the best pair of GPUs that is left.
apiVersion: v1
kind: Pod
metadata: {name: pair-1}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: best-pair}]
  containers: [{name: main, image: "cuda-workload:demo", args: [info, work], resources: {claims: [{name: gpu}]}}]
---
apiVersion: v1
kind: Pod
metadata: {name: pair-2}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: best-pair}]
  containers: [{name: main, image: "cuda-workload:demo", args: [info, work], resources: {claims: [{name: gpu}]}}]
---
apiVersion: v1
kind: Pod
metadata: {name: pair-3}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: best-pair}]
  containers: [{name: main, image: "cuda-workload:demo", args: [info, work], resources: {claims: [{name: gpu}]}}]
---
apiVersion: v1
kind: Pod
metadata: {name: pair-4}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: best-pair}]
  containers: [{name: main, image: "cuda-workload:demo", args: [info, work], resources: {claims: [{name: gpu}]}}]
