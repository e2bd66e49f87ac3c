"""`fetch` and `web_search`."""
