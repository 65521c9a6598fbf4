"""`gisila dev`: what the operator does with manifests, done with processes on this machine."""
