apiVersion: v2
name: kerf
description: A DRA driver that shares NVIDIA GPUs
type: application
version: 0.2.1
appVersion: 0.2.1
kubeVersion: ">=1.34.0-0"
