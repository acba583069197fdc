# Chart values that give each GPU of a node another mode. GPU 0 of the lab's
# server is in MIG mode, which needs no rule.
sharing:
  rules:
  - {indexes: [1], mode: Exclusive}
  - {indexes: [2], slots: 2, bookableMemoryPercent: 150}
  - {products: [A100], mode: MPS, replicas: 4}
