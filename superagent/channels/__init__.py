"""The services that the agent hears and speaks through."""
