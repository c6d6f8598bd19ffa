apiVersion: batch/v1
kind: Job
metadata: {name: provision}
spec:
  backoffLimit: 10
  # A job cannot be changed, so it makes way for the next apply.
  ttlSecondsAfterFinished: 30
  template:
    metadata:
      labels: {app: nodgate, service: provision}
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nodgate
          image: nodgate
          # This runs at every apply, so it must not put an empty store in place of a lost one.
          args: [provision, --existing]
          envFrom:
            - configMapRef: {name: nodgate-env}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nodgate/nodgate.yaml, subPath: nodgate.yaml, readOnly: true}
            - {name: keys, mountPath: /etc/nodgate/keys, readOnly: true}
      volumes:
        - {name: config, configMap: {name: nodgate-config}}
        - {name: keys, secret: {secretName: nodgate-provision, defaultMode: 0440}}
