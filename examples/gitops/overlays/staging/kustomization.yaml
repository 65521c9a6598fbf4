# A managed Redis, one worker, and no calls to the CRM.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shop-staging
resources:
  - ../../base
configMapGenerator:
  - name: shop-settings
    literals: [SHOP_ENVIRONMENT=staging]
patches:
  - target: {kind: BeatSchedule, name: crm-sync}
    patch: |-
      - {op: add, path: /spec/suspend, value: true}
