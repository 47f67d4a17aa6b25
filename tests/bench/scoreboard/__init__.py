"""One fault a row, played against retry-proxy, nginx and HAProxy, each configured for that row."""
