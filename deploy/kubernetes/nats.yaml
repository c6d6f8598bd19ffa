apiVersion: apps/v1
kind: StatefulSet
metadata: {name: nats}
spec:
  serviceName: nats
  replicas: 3
  # No server is ready until it has met another.
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: nats}}
  template:
    metadata:
      labels: {app: nats}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: nats}}}
      containers:
        - name: nats
          image: nats:2.15-alpine
          workingDir: /etc/nats
          command: [nats-server, -c, nats.conf]
          env:
            - {name: NATS_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NATS_CLIENTS, value: "0.0.0.0:4222"}
            - {name: NATS_PEERS, value: "0.0.0.0:6222"}
            - {name: NATS_MONITOR, value: "0.0.0.0:8222"}
            - {name: NATS_ROUTES, value: '["nats://nats-0.nats:6222", "nats://nats-1.nats:6222", "nats://nats-2.nats:6222"]'}
            - {name: NATS_STORE, value: /data}
          ports:
            - {name: clients, containerPort: 4222}
            - {name: peers, containerPort: 6222}
            - {name: monitor, containerPort: 8222}
          # A rolling update waits until the streams have caught up.
          startupProbe: {httpGet: {path: /healthz, port: monitor}, periodSeconds: 5, failureThreshold: 180}
          livenessProbe: {httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: "/healthz?js-server-only=true", port: monitor}, timeoutSeconds: 5}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nats/nats.conf, subPath: nats.conf, readOnly: true}
            - {name: config, mountPath: /etc/nats/accounts.conf, subPath: accounts.conf, readOnly: true}
            - {name: secrets, mountPath: /etc/nats/secrets, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - {name: config, configMap: {name: nats-config}}
        - {name: secrets, secret: {secretName: nodgate-nats, defaultMode: 0440}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 50Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: nats}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: nats}
  ports:
    - {name: clients, port: 4222}
    - {name: peers, port: 6222}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: nats}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: nats}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: nats}
spec:
  podSelector: {matchLabels: {app: nats}}
  ingress:
    - from: [{podSelector: {matchLabels: {app: nodgate}}}]
      ports: [{port: 4222}]
    - from: [{podSelector: {matchLabels: {app: nats}}}]
      ports: [{port: 6222}]
