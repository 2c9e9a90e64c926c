# The server never opens a connection.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: graphfold
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: graphfold}
  policyTypes: [Egress]
