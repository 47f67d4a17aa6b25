# A service with retry-proxy in front of it in every pod. Needs Kubernetes 1.30 or later.
# Replace both images: the sidecar's with where you pushed it, the service's with your own.
apiVersion: v1
kind: ConfigMap
metadata:
  name: app-retry-proxy
data:
  config.yaml: |
    upstream: http://127.0.0.1:3000
    retry_config:
      attempts: 5
      initial_delay: 100ms
      max_delay: 5s
      jitter: full
    circuit_breaker:
      when_open: hold
      max_hold: 15s
    log:
      format: json
    shutdown:
      timeout: 10s
    limits:
      replay_memory: 64MiB
      replay_disk: 512MiB
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: app
  template:
    metadata:
      labels:
        app.kubernetes.io/name: app
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9901"
    spec:
      # Covers the service's preStop and shutdown, and then the sidecar's shutdown.timeout.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: retry-proxy
          image: retry-proxy:latest
          imagePullPolicy: IfNotPresent
          # This makes it a native sidecar: started before the service and stopped after it.
          restartPolicy: Always
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9901}
          startupProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
          resources:
            requests: {cpu: 50m, memory: 32Mi}
            # The CPU limit also sets the number of workers.
            limits: {cpu: "1", memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            # No subPath: Kubernetes does not update such a mount, so nothing would reload.
            - {name: config, mountPath: /etc/retry-proxy, readOnly: true}
            - {name: spill, mountPath: /tmp}
      containers:
        - name: app
          image: traefik/whoami:v1.10
          args: [--port=3000]
          readinessProbe:
            tcpSocket: {port: 3000}
          lifecycle:
            # Traffic still arrives for a moment after the pod is marked for deletion.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {cpu: 500m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      volumes:
        - name: config
          configMap:
            name: app-retry-proxy
        - name: spill
          emptyDir:
            sizeLimit: 600Mi
---
apiVersion: v1
kind: Service
metadata:
  name: app
spec:
  selector:
    app.kubernetes.io/name: app
  ports:
    - {name: http, port: 80, targetPort: 8080}
