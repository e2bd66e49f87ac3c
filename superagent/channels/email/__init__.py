from superagent.channels.email.channel import Email
