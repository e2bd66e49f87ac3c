"""The egress proxy, which is a sandbox's only network access and checks each destination."""
