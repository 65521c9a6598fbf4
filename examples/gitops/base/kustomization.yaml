apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - queue.yaml
  - workers.yaml
  - schedules.yaml
configurations:
  - references.yaml
