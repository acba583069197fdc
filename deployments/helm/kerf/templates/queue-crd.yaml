{{- if .Values.controller.enabled }}
# It is a template, because Helm never adds or upgrades what is in crds/.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.kerf.dev
  {{- include "kerf.labels" . | nindent 2 }}
  annotations:
    # Deleting it would delete the queues.
    helm.sh/resource-policy: keep
spec:
  group: kerf.dev
  scope: Cluster
  names: {kind: Queue, listKind: QueueList, plural: queues, singular: queue, shortNames: [gpuq]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Used, type: string, jsonPath: .status.used}
        - {name: Guarantee, type: string, jsonPath: .spec.guarantee}
        - {name: Limit, type: string, jsonPath: .spec.limit}
        - {name: Fair share, type: string, jsonPath: .status.fairShare}
        - {name: Waiting, type: integer, jsonPath: .status.waitingPods}
        - {name: Weight, type: integer, jsonPath: .spec.weight}
        - {name: Parent, type: string, jsonPath: .spec.parent}
        - {name: Fault, type: string, jsonPath: .status.fault, priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: A part of the cluster's GPUs. A share counts as the larger of its parts of a GPU's memory and cores.
          x-kubernetes-validations:
            - rule: '!has(self.spec.parent) || self.spec.parent != self.metadata.name'
              message: a queue can't be its own parent
          properties:
            spec:
              type: object
              default: {}
              x-kubernetes-validations:
                - rule: '!has(self.guarantee) || !has(self.limit) || quantity(string(self.guarantee)).compareTo(quantity(string(self.limit))) <= 0'
                  message: the guarantee is above the limit
              properties:
                {{- range $name, $meaning := dict "guarantee" "GPUs that it gets whenever it asks" "limit" "GPUs that it never passes" }}
                {{ $name }}:
                  description: '{{ $meaning }}, like 8 or "0.5".'
                  x-kubernetes-int-or-string: true
                  minimum: 0
                  maxLength: 16
                  pattern: '^[0-9]+(\.[0-9]+|m)?$'
                {{- end }}
                weight: {type: integer, format: int32, minimum: 0, default: 1, description: Its part of what is left after the guarantees.}
                reclaimable: {type: boolean, default: true, description: Whether its pods may be evicted to give back what it borrows.}
                parent: {type: string, maxLength: 253, description: The queue whose part this one divides with its siblings.}
                namespaces:
                  type: array
                  description: The only namespaces whose pods may use it. The default is all.
                  items: {type: string, maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'}
            status:
              type: object
              properties:
                used: {x-kubernetes-int-or-string: true, description: GPUs that its pods and those of its children have.}
                fairShare: {x-kubernetes-int-or-string: true, description: GPUs that it may have now without borrowing.}
                waitingPods: {type: integer}
                fault: {type: string, description: Why it takes no pods.}
{{- end }}
