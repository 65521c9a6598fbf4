apiVersion: gisila.dev/v1alpha1
kind: BeatSchedule
metadata:
  name: nightly-report
spec:
  queueRef: {name: shop}
  task: reports.nightly
  kwargs: {region: eu}
  dailyAt: "02:30"
  timeZone: Europe/Berlin
  concurrencyPolicy: Forbid
---
apiVersion: gisila.dev/v1alpha1
kind: BeatSchedule
metadata:
  name: crm-sync
spec:
  queueRef: {name: shop}
  task: sync.crm
  every: 15m
  catchUp: Skip
