{{- if and .Values.crds.install .Values.rbac.aggregate }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gisila-view
  labels:
    {{- include "gisila.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [gisila.dev]
    resources: [gisilaqueues, workerpools, workerpools/scale, beatschedules]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gisila-edit
  labels:
    {{- include "gisila.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [gisila.dev]
    resources: [gisilaqueues, workerpools, workerpools/scale, beatschedules]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}
