{{- if and .Values.controller.enabled (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy") }}
# An allocated claim needs this finalizer. Given as the claim is made, it saves
# the controller a write for each pod.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: kerf-claim-finalizer
  {{- include "kerf.labels" . | nindent 2 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims], operations: [CREATE]}
  matchConditions:
    - name: made-for-a-pod
      expression: '!has(object.metadata.finalizers) && "resource.kubernetes.io/pod-claim-name" in object.metadata.?annotations.orValue({})'
    - name: of-a-built-in-class
      expression: >-
        object.spec.devices.?requests.orValue([]).exists(request,
        (has(request.exactly) ? request.exactly.deviceClassName : request.firstAvailable[0].deviceClassName) in ["gpu.kerf.dev", "mig.kerf.dev"])
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: '[JSONPatch{op: "add", path: "/metadata/finalizers", value: ["resource.kubernetes.io/delete-protection"]}]'
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: kerf-claim-finalizer
  {{- include "kerf.labels" . | nindent 2 }}
spec:
  policyName: kerf-claim-finalizer
{{- end }}
