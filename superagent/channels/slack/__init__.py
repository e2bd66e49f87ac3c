from superagent.channels.slack.channel import Slack

__all__ = ["Slack"]
