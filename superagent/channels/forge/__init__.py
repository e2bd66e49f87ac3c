"""The pull-request flow that all forges share. Each forge subclasses `base.Forge` and parses its own webhooks."""
