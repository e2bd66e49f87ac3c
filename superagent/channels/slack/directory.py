"""Who and what Slack's ids stand for."""

from dataclasses import dataclass
from typing import Any

from superagent.channels.chat import Memo
from superagent.channels.errors import Rejected
from superagent.channels.slack.api import Api, Refusal


@dataclass(frozen=True)
class Person:
    name: str
    # A full member of our workspace or organisation: no guest, and no one from a shared channel's other side.
    member: bool


class Directory:
    def __init__(self, api: Api) -> None:
        self._api, self._memo = api, Memo()

    def me(self) -> dict[str, Any]:
        return self._memo.get("me", lambda: self._api.call("auth.test"))

    def person(self, id: str) -> Person:
        return self._memo.get(f"person:{id}", lambda: self._person(id))

    def _person(self, id: str) -> Person:
        try:
            user = self._api.call("users.info", user=id)["user"]
        except Refusal as refusal:
            if refusal.code not in ("user_not_found", "user_not_visible"):
                raise
            return Person(id, member=False)
        me, profile = self.me(), user.get("profile", {})
        organisation = user.get("enterprise_user", {}).get("enterprise_id")
        ours = user.get("team_id") == me["team_id"] or bool(organisation and organisation == me.get("enterprise_id"))
        limited = any(map(user.get, ("is_restricted", "is_ultra_restricted", "is_stranger", "is_bot", "deleted")))
        return Person(
            profile.get("display_name") or profile.get("real_name") or user.get("name") or id, ours and not limited
        )

    def channel(self, id: str) -> dict[str, Any]:
        return dict(
            self._memo.get(f"channel:{id}", lambda: self._api.call("conversations.info", channel=id))["channel"]
        )

    def name_of(self, channel: str) -> str:
        return f"#{self.channel(channel).get('name', '')}"

    def id_of(self, where: str) -> str:
        """The id of a conversation that is given as an id, as a #name, or as a person's id."""
        if where.startswith(("U", "W")):
            return self._memo.get(where, lambda: self._api.call("conversations.open", users=where)["channel"]["id"])
        return self._memo.get(where, lambda: self.joined(where)) if where.startswith("#") else where

    def joined(self, where: str) -> str:
        for channel in self._api.each("users.conversations", "channels", types="public_channel,private_channel"):
            if where == channel["id"] or where.lower() == f"#{channel['name']}":
                return channel["id"]
        raise Rejected(f"The bot is not in {where}; invite it there.")
