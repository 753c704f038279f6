apiVersion: v2
name: mandat
description: A delegation authority for AI agents, and a gateway before their tools
type: application
version: 1.0.0
# The pause before a pod ends is the kubelet's own, so that the image needs no shell.
kubeVersion: ">=1.30.0-0"
