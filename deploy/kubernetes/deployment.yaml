apiVersion: apps/v1
kind: Deployment
metadata:
  name: graphfold
spec:
  # The autoscaler sets `replicas`.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8711"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Above --grace-seconds.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: graphfold}
      containers:
        - name: server
          image: graphfold-server
          args:
            - --health-listen=0.0.0.0:8712
            - --tls-cert=/etc/graphfold/tls/tls.crt
            - --tls-key=/etc/graphfold/tls/tls.key
            - --token-file=/etc/graphfold/tokens/tokens
            - --pipelines=/etc/graphfold/pipelines/pipelines.txtpb
            # The memory follows the limit below. There is none on the CPU for workers to follow.
            - --workers=2
            - --log-format=json
          ports:
            - {name: grpc, containerPort: 8710}
            - {name: metrics, containerPort: 8711}
            - {name: health, containerPort: 8712}
          resources:
            requests: {cpu: "2", memory: 11Gi}
            limits: {memory: 11Gi}
          readinessProbe:
            grpc: {port: 8712}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            grpc: {port: 8712}
            periodSeconds: 20
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /etc/graphfold/tls, readOnly: true}
            - {name: tokens, mountPath: /etc/graphfold/tokens, readOnly: true}
            - {name: pipelines, mountPath: /etc/graphfold/pipelines, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: graphfold-tls}}
        - {name: tokens, secret: {secretName: graphfold-tokens}}
        - {name: pipelines, configMap: {name: graphfold-pipelines}}
