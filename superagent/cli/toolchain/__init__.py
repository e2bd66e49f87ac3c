"""Inspect the caller's repository and tools, so that a sandbox can use them."""
