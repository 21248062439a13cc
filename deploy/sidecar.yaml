# An application with `breakerd proxy` beside it, for Kubernetes 1.29 or later. First give the proxy a token with the client role:
#   kubectl create secret generic checkout-breakerd --from-file=token=checkout.token
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: proxy
          # This makes it a sidecar, which starts before the application and stops after it.
          restartPolicy: Always
          image: breakerd:v1
          args:
            - proxy
            - --upstream=payments:east=https://east.example.com
            - --upstream=payments:west=https://west.example.com
            - --listen=127.0.0.1:8080
            # Probes and Prometheus come from outside the pod.
            - --admin-listen=:7435
            - --log-format=json
          env:
            - {name: BREAKERD_SERVER, value: "http://breakerd:7433"}
            - name: BREAKERD_TOKEN
              valueFrom:
                secretKeyRef: {name: checkout-breakerd, key: token}
          ports:
            - {name: proxy-admin, containerPort: 7435}
          startupProbe:
            httpGet: {path: /-/healthy, port: proxy-admin}
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /-/healthy, port: proxy-admin}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      containers:
        # Your application, which changes only its base URL.
        - name: checkout
          image: checkout:v1
          env:
            - {name: PAYMENTS_URL, value: "http://127.0.0.1:8080"}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
