"""One module for each API, with the request's PATH, `body(request, model)`, and a Draft that parses the reply."""
