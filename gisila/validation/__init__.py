"""Reads manifests as kubectl does and judges them as the API server and the operator do, all offline."""
