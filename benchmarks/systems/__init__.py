"""One adapter for each task queue. Its module is both the app that workers load and the producer."""
