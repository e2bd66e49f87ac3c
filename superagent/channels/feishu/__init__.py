from superagent.channels.feishu.channel import Feishu

__all__ = ["Feishu"]
