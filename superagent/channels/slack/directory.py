"""Cached look-ups of Slack's users and channels."""

from dataclasses import dataclass
from typing import Any

from superagent.channels.base import cached_lookup
from superagent.channels.errors import Rejected
from superagent.channels.slack.api import Api


@dataclass(frozen=True)
class Person:
    name: str
    # A full member of our workspace or organisation: not a guest, and not from another organisation.
    member: bool


class Directory:
    def __init__(self, api: Api) -> None:
        self._api = api

    @cached_lookup()
    def me(self) -> dict[str, Any]:
        return self._api.call("auth.test")

    @cached_lookup()
    def person(self, id: str) -> Person:
        try:
            user = self._api.call("users.info", user=id)["user"]
        except Rejected as error:
            if error.status not in ("user_not_found", "user_not_visible"):
                raise
            return Person(id, member=False)
        me, profile = self.me(), user.get("profile", {})
        organisation = user.get("enterprise_user", {}).get("enterprise_id")
        ours = user.get("team_id") == me["team_id"] or bool(organisation and organisation == me.get("enterprise_id"))
        limited = any(map(user.get, ("is_restricted", "is_ultra_restricted", "is_stranger", "is_bot", "deleted")))
        name = profile.get("display_name") or profile.get("real_name") or user.get("name") or id
        return Person(name, member=ours and not limited)

    @cached_lookup()
    def channel(self, id: str) -> dict[str, Any]:
        return self._api.call("conversations.info", channel=id)["channel"]

    def name_of(self, channel: str) -> str:
        return f"#{self.channel(channel).get('name', '')}"

    @cached_lookup()
    def id_of(self, where: str) -> str:
        """Return the id of a conversation that is given as an id, as a #name, or as a user's id."""
        if where.startswith(("U", "W")):
            return self._api.call("conversations.open", users=where)["channel"]["id"]
        return self.joined(where) if where.startswith("#") else where

    def joined(self, where: str) -> str:
        for channel in self._api.each("users.conversations", "channels", types="public_channel,private_channel"):
            if where == channel["id"] or where.lower() == f"#{channel['name']}":
                return channel["id"]
        raise Rejected(f"The bot is not in {where}; invite it there.")
