"""Status, checks, metrics, probes and tracing. The commands and Rose read and act through here."""
