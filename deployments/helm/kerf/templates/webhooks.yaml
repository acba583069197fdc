{{- define "kerf.webhook" -}}
admissionReviewVersions: [v1]
sideEffects: None
# The controller allocates a pod that missed it, and reports a bad claim on the pod.
failurePolicy: Ignore
timeoutSeconds: 3
clientConfig:
  service: {name: kerf-controller, namespace: {{ (index . 0).Release.Namespace | quote }}, path: {{ index . 1 }}}
{{- end }}
{{- if .Values.controller.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: kerf-controller
  namespace: {{ .Release.Namespace }}
  {{- include "kerf.labels" . | nindent 2 }}
spec:
  selector:
    {{- include "kerf.selector" "controller" | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
# The controller puts its certificate here, and in the two configurations below.
apiVersion: v1
kind: Secret
metadata:
  name: kerf-controller
  namespace: {{ .Release.Namespace }}
  {{- include "kerf.labels" . | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: kerf-controller
  {{- include "kerf.labels" . | nindent 2 }}
webhooks:
  - name: gate.kerf.dev
    {{- include "kerf.webhook" (list . "/gate") | nindent 4 }}
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    matchConditions:
      - name: has-claims-and-no-node
        expression: object.spec.?resourceClaims.orValue([]).size() > 0 && object.spec.?nodeName.orValue("") == ""
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: kerf-controller
  {{- include "kerf.labels" . | nindent 2 }}
webhooks:
  - name: validate.kerf.dev
    {{- include "kerf.webhook" (list . "/validate") | nindent 4 }}
    rules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims, resourceclaimtemplates], operations: [CREATE]}
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [deviceclasses], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: not-made-from-a-template
        expression: '!("resource.kubernetes.io/pod-claim-name" in object.metadata.?annotations.orValue({}))'
{{- end }}
