"""The only way out of a sandbox: a proxy that judges each destination."""
