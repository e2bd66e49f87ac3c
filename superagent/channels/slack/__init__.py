from superagent.channels.slack.channel import Slack
