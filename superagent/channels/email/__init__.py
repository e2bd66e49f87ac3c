from superagent.channels.email.channel import Email

__all__ = ["Email"]
