"""The HTTP door: our API, rspamd's protocol, the metrics and the health checks."""
