apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: graphfold
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: graphfold}
