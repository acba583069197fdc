- name: kerf-controller
  rules:
    - alert: KerfNoLeader
      expr: absent(kerf_controller_leader == 1)
      for: 2m
      labels: {severity: critical}
      annotations:
        summary: No kerf-controller leads, so no pod gets GPUs.
    - alert: KerfPodsWaitLong
      expr: sum by (reason) (kerf_waiting_pods) > 0
      for: 1h
      labels: {severity: info}
      annotations:
        summary: "Pods have been waiting for an hour ({{ $labels.reason }}). `kubectl kerf why POD` explains each."
    - alert: KerfGPUsFragmented
      expr: max(kerf_fragmented_gpus) > 1 and max(kerf_fragmented_gpus) > max(kerf_free_gpus) / 2 and sum(kerf_waiting_pods) > 0
      for: 30m
      labels: {severity: info}
      annotations:
        summary: Pods wait while most of the free GPU memory is in pieces too small for them.
    - alert: KerfAllocationSlow
      expr: histogram_quantile(0.99, sum by (le) (rate(kerf_allocation_duration_seconds_bucket[10m]))) > 5
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: "Allocating a pod takes {{ $value | humanizeDuration }}. The API server may be overloaded."
