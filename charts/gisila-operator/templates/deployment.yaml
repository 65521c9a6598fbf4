apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "gisila.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  revisionHistoryLimit: 2
  selector:
    matchLabels:
      {{- include "gisila.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "gisila.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "gisila.name" . }}
      enableServiceLinks: false
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "gisila.selector" . | nindent 14 }}
      containers:
        - name: operator
          image: {{ include "gisila.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [gisila, operator]
          env:
            - {name: GISILA_IMAGE, value: {{ include "gisila.image" . | quote }}}
            - {name: GISILA_IMAGE_PULL_POLICY, value: {{ .Values.image.pullPolicy | quote }}}
            - {name: GISILA_IMAGE_PULL_SECRETS, value: {{ include "gisila.beatPullSecrets" . | quote }}}
            - {name: GISILA_WATCH_NAMESPACES, value: {{ join "," .Values.watchNamespaces | quote }}}
            - {name: GISILA_LEASE_NAMESPACE, value: {{ .Release.Namespace | quote }}}
            - {name: GISILA_LEASE_NAME, value: {{ include "gisila.name" . | quote }}}
            - {name: GISILA_LEASE_DURATION, value: {{ .Values.timing.leaseDuration | quote }}}
            - {name: GISILA_WATCH_TIMEOUT, value: {{ .Values.timing.watchTimeout | quote }}}
            - {name: GISILA_POLL_PERIOD, value: {{ .Values.timing.pollPeriod | quote }}}
            - {name: GISILA_RESYNC_PERIOD, value: {{ .Values.timing.resyncPeriod | quote }}}
            - {name: GISILA_LOG_FORMAT, value: {{ .Values.log.format | quote }}}
            - {name: GISILA_LOG_LEVEL, value: {{ .Values.log.level | quote }}}
            - {name: GISILA_HTTP_PORT, value: "8088"}
          ports:
            - {name: http, containerPort: 8088}
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
