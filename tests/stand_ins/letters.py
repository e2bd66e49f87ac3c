"""Mails as they lie in a mailbox, with the receiving server's verdict on top."""

from email.message import EmailMessage
from email.policy import SMTP
from email.utils import make_msgid

from tests.channels import connect
from tests.stand_ins.mail import AGENT, PASSWORD, RECEIVING_SERVER


def mailbox_channel(smtp_url="smtp://127.0.0.1:1", **settings):
    usual = {"address": AGENT, "password": PASSWORD, "receiving_server": RECEIVING_SERVER, "allow": "@acme.example"}
    return connect("email", "email", smtp_url=smtp_url, **usual | settings)


def letter(text="Please look.", sender="ana@acme.example", results=None, subtype="plain", files=(), **headers) -> bytes:
    mail = EmailMessage(SMTP)
    if results is None:
        results = [f"{RECEIVING_SERVER}; dmarc=pass header.from={sender.rpartition('@')[2]}"]
    usual = {"From": sender, "To": AGENT, "Subject": "Slow report", "Message_ID": make_msgid(domain="acme.example")}
    mail.set_content(text, subtype)
    for name, data in files:
        mail.add_attachment(data, maintype="application", subtype="octet-stream", filename=name)
    lines = [("Authentication-Results", each) for each in results] + list((usual | headers).items())
    return "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in lines if value).encode() + bytes(mail)
