apiVersion: apps/v1
kind: Deployment
metadata: {name: approver}
spec:
  replicas: 2
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  selector: {matchLabels: {app: nodgate, service: approver}}
  template:
    metadata:
      labels: {app: nodgate, service: approver}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      # nodgate ends within 30 s of SIGTERM.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: nodgate, service: approver}}}
      containers:
        - name: nodgate
          image: nodgate
          args: [serve, --services, approver]
          env:
            # A tenth under the memory limit, so that Go collects garbage before the pod is killed.
            - {name: GOMEMLIMIT, value: 900MiB}
          envFrom:
            - configMapRef: {name: nodgate-env}
            - secretRef: {name: nodgate-approver-env, optional: true}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9464}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 2, timeoutSeconds: 2}
          # Requests keep coming until the ingress has heard that the pod is going.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nodgate/nodgate.yaml, subPath: nodgate.yaml, readOnly: true}
            - {name: keys, mountPath: /etc/nodgate/keys, readOnly: true}
      volumes:
        - {name: config, configMap: {name: nodgate-config}}
        - {name: keys, secret: {secretName: nodgate-approver, defaultMode: 0440}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: approver}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: nodgate, service: approver}}
---
apiVersion: v1
kind: Service
metadata: {name: approver}
spec:
  selector: {app: nodgate, service: approver}
  ports: [{name: http, port: 8080, targetPort: http}]
