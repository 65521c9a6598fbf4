apiVersion: v2
name: gisila-operator
description: Runs Gisila's queues, workers and schedules from GisilaQueue, WorkerPool and BeatSchedule resources
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [python, tasks, queue, cron, redis, operator]
