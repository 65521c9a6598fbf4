# Your own Redis, a released image and autoscaling. The Secret shop-redis-login comes from your secret store;
# the queue waits for it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shop
resources:
  - ../../base
images:
  - {name: shop, newName: registry.example.com/shop, newTag: 1.4.2}
configMapGenerator:
  - name: shop-settings
    literals: [SHOP_ENVIRONMENT=production]
patches:
  - target: {kind: GisilaQueue, name: shop}
    patch: |-
      - op: add
        path: /spec/redis
        value:
          url: rediss://shop@redis.example.com:6379/0
          passwordSecretRef: {name: shop-redis-login, key: password}
  - target: {kind: WorkerPool, name: shop-workers}
    patch: |-
      - {op: add, path: /spec/autoscale, value: {minReplicas: 1, maxReplicas: 20, targetWait: 5s}}
