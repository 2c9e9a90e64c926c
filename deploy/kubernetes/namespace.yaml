apiVersion: v1
kind: Namespace
metadata:
  name: graphfold
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
