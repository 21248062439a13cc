# First make the secret, with the config file and each file that it names. The config file must have tokens.
#   kubectl create secret generic breakerd --from-literal=redis=redis://... --from-file=breakerd.yaml --from-file=on-call.token
apiVersion: apps/v1
kind: Deployment
metadata:
  name: breakerd
spec:
  replicas: 2
  selector:
    matchLabels: {app: breakerd}
  template:
    metadata:
      labels: {app: breakerd}
    spec:
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: breakerd}
      containers:
        - name: breakerd
          # As built from deploy/Dockerfile. Give each build a new tag.
          image: breakerd:v1
          imagePullPolicy: IfNotPresent
          args: [serve, --config, /etc/breakerd/breakerd.yaml, --log-format, json]
          env:
            - name: BREAKERD_REDIS
              valueFrom:
                secretKeyRef: {name: breakerd, key: redis}
          ports:
            - {name: http, containerPort: 7433}
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: {cpu: 500m, memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/breakerd, readOnly: true}
      volumes:
        - name: config
          secret: {secretName: breakerd}
---
apiVersion: v1
kind: Service
metadata:
  name: breakerd
spec:
  selector: {app: breakerd}
  ports:
    - {name: http, port: 7433, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: breakerd
spec:
  maxUnavailable: 1
  # Without Redis no pod is ready, and the budget would then block every drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: breakerd}
