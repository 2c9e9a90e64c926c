apiVersion: v1
kind: Service
metadata:
  name: graphfold
spec:
  # Headless, so that clients see every replica. A virtual IP would pin a connection to one.
  clusterIP: None
  ports:
    - {name: grpc, port: 8710, targetPort: grpc, appProtocol: grpc}
    - {name: metrics, port: 8711, targetPort: metrics}
