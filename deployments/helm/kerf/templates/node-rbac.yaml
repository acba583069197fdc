{{ include "kerf.account" (list . "kerf-node") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kerf-node
  {{- include "kerf.labels" . | nindent 2 }}
rules:
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  # To rebuild lost records from the claims of the node's pods.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kerf-own-slices
  {{- include "kerf.labels" . | nindent 2 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceslices], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: from-kerf-node
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:kerf-node"
  variables:
    - name: spec
      expression: '(request.operation == "DELETE" ? oldObject : object).spec'
  validations:
    - expression: >-
        variables.spec.driver == "gpu.kerf.dev" &&
        variables.spec.?nodeName.orValue("") in request.userInfo.extra[?"authentication.kubernetes.io/node-name"].orValue([])
      message: kerf-node may write only the gpu.kerf.dev slices of its own node
      reason: Forbidden
---
{{ include "kerf.binding" (list . "kerf-own-slices") }}
