{{- /*
Only the controller lifts its gate. Once it is gone, this Job does: after an
uninstall, and after an upgrade or a rollback to native mode.
*/}}
{{- define "kerf.ungateMetadata" -}}
name: kerf-ungate
{{ include "kerf.labels" . }}
annotations:
  helm.sh/hook: post-delete{{ if not .Values.controller.enabled }},post-upgrade,post-rollback{{ end }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "kerf.ungateMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "kerf.ungateMetadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "kerf.ungateMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kerf-ungate}
subjects:
  - {kind: ServiceAccount, name: kerf-ungate, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "kerf.ungateMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        {{- include "kerf.selector" "ungate" | nindent 8 }}
    spec:
      serviceAccountName: kerf-ungate
      restartPolicy: Never
      {{- include "kerf.scheduling" (list . .Values.controller) | nindent 6 }}
      containers:
        - name: ungate
          {{- include "kerf.image" . | nindent 10 }}
          command: [kerf-controller, ungate]
          # Nothing probes it.
          args: ["--probe-address=127.0.0.1:0"]
          resources: {{ toJson .Values.controller.resources }}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: {{ .Values.controller.seccompProfile }}}
