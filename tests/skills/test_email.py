import asyncio
import email
import email.policy
import logging
import threading
from email.header import decode_header, make_header

from aiosmtpd.smtp import SMTP, AuthResult
from servers import NetworkWorld

SKILL = "email"
LETTER = {"from": "a@example.com", "to": ["b@example.com"], "subject": "Hello", "text": "Hello."}
logging.getLogger("mail.log").disabled = True


class Mailbox:
    """The start of an address says what the server does with it."""

    def __init__(self):
        self.envelopes, self.logins = [], []

    def authenticate(self, server, session, envelope, mechanism, login):
        self.logins.append(login.password)
        return AuthResult(success=(login.login, login.password) == (b"ada", b"mock-password"), handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        refusal = {"unknown": "550 No such user", "full": "452 Mailbox full"}.get(address.partition("@")[0])
        if not refusal:
            envelope.rcpt_tos.append(address)
        return refusal or "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if "later@example.com" in envelope.rcpt_tos:
            return "451 Try again later"
        self.envelopes.append(envelope)
        if "hangup@example.com" in envelope.rcpt_tos:
            server.transport.abort()
        return "250 OK"

    async def handle_QUIT(self, server, session, envelope):
        return "421 No goodbye"

    def message(self):
        return email.message_from_bytes(self.envelopes[-1].content, policy=email.policy.default)


class Email(NetworkWorld):
    def serve(self, tls=None, **options):
        self.mailbox, loop = Mailbox(), asyncio.new_event_loop()
        options = {"hostname": "localhost", "authenticator": self.mailbox.authenticate, "loop": loop, **options}
        start = loop.create_server(lambda: SMTP(self.mailbox, **options), "127.0.0.1", 0, ssl=tls)
        server = loop.run_until_complete(start)
        thread = threading.Thread(target=loop.run_forever)
        thread.start()

        async def stop():
            server.close()
            for session in asyncio.all_tasks() - {asyncio.current_task()}:
                session.cancel()
            loop.call_later(0.01, loop.stop)

        for step in (loop.close, thread.join, lambda: asyncio.run_coroutine_threadsafe(stop(), loop)):
            self.addCleanup(step)
        self.port = server.sockets[0].getsockname()[1]

    def letter(self, password="mock-password", **fields):
        given = {"host": "localhost", "port": self.port, **LETTER, **fields}
        return SKILL, given, "--allow-net", f"localhost:{self.port}", *self.secret("SMTP_PASSWORD", password)

    def test_lint_cases_and_fuzzing(self):
        self.check(SKILL)

    def test_attachments_over_starttls_with_a_login(self):
        self.serve(tls_context=self.certificate(), require_starttls=True, auth_required=True)
        files = {"Übersicht 1.pdf": bytes(range(256)) * 40, 'a "b".txt': b"one\ntwo\r\n", "old.eml": b"To: x\n\n."}
        for name, content in files.items():
            self.write(f"out/{name}", content)
        fields = {
            "from": "Zoë <a@example.com>",
            "to": [r'"Lovelace, \"Ada\"" <b@example.com>', "Babbage, C. <c@example.com>"],
            "cc": ["b@example.com"],
            "bcc": ["hidden@example.com"],
            "subject": "Grüße " * 30 + "!",
            "text": "First\n.\nFrom here, 日本語",
            "html": "<p>First</p>",
            "attachments": [f"out/{name}" for name in files],
        }
        result = self.call(*self.letter(username="ada", **fields))
        [envelope], message = self.mailbox.envelopes, self.mailbox.message()
        everyone = ["b@example.com", "c@example.com", "hidden@example.com"]
        self.assertEqual(result, {"messageId": message["Message-ID"], "accepted": everyone, "refused": []})
        self.assertEqual((envelope.mail_from, envelope.rcpt_tos), ("a@example.com", everyone))
        self.assertNotIn(b"hidden", envelope.content)
        self.assertNotIn(b"\n", envelope.content.replace(b"\r\n", b""))
        self.assertEqual((message["From"], message["Subject"]), (fields["from"], fields["subject"]))
        self.assertEqual([to.display_name for to in message["To"].addresses], ['Lovelace, "Ada"', "Babbage, C."])
        self.assertEqual(message.get_body(["plain"]).get_content().splitlines(), fields["text"].splitlines())
        self.assertEqual(message.get_body(["html"]).get_content(), fields["html"])
        attached = {part.get_filename(): part.get_payload(decode=True) for part in message.iter_attachments()}
        self.assertEqual(attached, files)
        self.assertEqual(next(message.iter_attachments()).get_content_type(), "application/pdf")
        self.failure("AUTH_FAILED", False, *self.letter("mock-wrong", username="ada"))

    def test_tls_from_the_start(self):
        self.serve(self.certificate(), auth_require_tls=False)
        self.assertEqual(self.call(*self.letter(security="tls", username="ada"))["accepted"], ["b@example.com"])

    def test_no_password_or_message_goes_without_trusted_tls(self):
        self.serve(tls_context=self.certificate(trusted=False))
        self.failure("TLS_FAILED", False, *self.letter(username="ada"))
        self.assertEqual((self.mailbox.logins, self.mailbox.envelopes), ([], []))
        self.serve(auth_require_tls=False)
        self.failure("TLS_REQUIRED", False, *self.letter(username="ada"))
        self.assertEqual((self.mailbox.logins, self.mailbox.envelopes), ([], []))
        self.call(*self.letter(username="ada", security="none"))
        self.assertEqual(self.mailbox.logins, [b"mock-password"])

    def test_text_adds_no_header(self):
        self.serve()
        for fields in [
            {"subject": "Hi\r\nX-Added: 1"},
            {"from": "Ada\nX-Added: 1 <a@example.com>"},
            {"to": ["b@example.com\n"]},
            {"bcc": ["b@example.com>\r\nRCPT TO:<c@example.com"]},
        ]:
            self.refusal("INVALID_INPUT", *self.letter(security="none", **fields))
        for text in ["=?utf-8?q?a=0D=0AX-Added:_1?=", "a\u2028X-Added: 1\x85b"]:
            name = "a\nX-Added: 1.txt"
            self.write(name, "")
            self.call(*self.letter(security="none", subject=text, to=[f"{text} <b@example.com>"], attachments=[name]))
            self.assertNotRegex(self.mailbox.envelopes[-1].content, b"(?m)^X-Added")
            message = email.message_from_bytes(self.mailbox.envelopes[-1].content)
            shown = [str(make_header(decode_header(message[header]))).split() for header in ("Subject", "To")]
            self.assertEqual(shown, [text.split(), [*text.split(), "<b@example.com>"]])

    def test_refusals_are_reported_and_nothing_is_sent_twice(self):
        self.serve()
        result = self.call(*self.letter(security="none", cc=["unknown@example.com"]))
        refused = [{"address": "unknown@example.com", "status": 550, "reason": "No such user"}]
        self.assertEqual((result["accepted"], result["refused"]), (["b@example.com"], refused))
        error = self.failure("RECIPIENTS_REFUSED", False, *self.letter(security="none", to=["unknown@example.com"]))
        self.assertEqual(error["details"], refused)
        self.failure("RECIPIENTS_REFUSED", True, *self.letter(security="none", to=["full@example.com"]))
        self.failure("SERVER_REFUSED", True, *self.letter(security="none", to=["later@example.com"]))
        self.assertEqual(len(self.mailbox.envelopes), 1)
        self.failure("DELIVERY_UNKNOWN", False, *self.letter(security="none", to=["hangup@example.com"]))
        self.assertEqual(len(self.mailbox.envelopes), 2)

    def test_nothing_is_sent_past_a_limit_or_without_a_grant(self):
        self.serve()
        self.write("large", bytes(13 << 20))
        self.refusal("ATTACHMENTS_TOO_LARGE", *self.letter(security="none", attachments=["large", "large"]))
        self.assert_denied(f"localhost:{self.port}", *self.letter(security="none")[:2])
        self.assertEqual(self.mailbox.envelopes, [])
