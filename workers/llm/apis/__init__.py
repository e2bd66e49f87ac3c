"""A module for each API. It has the request's PATH, `body(request, model)`, and a Draft that reads the reply."""
