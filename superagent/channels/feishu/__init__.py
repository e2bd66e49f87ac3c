from superagent.channels.feishu.channel import Feishu
