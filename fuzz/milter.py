"""Any bytes are a milter conversation or a MalformedError, and the same one however they are split."""

import sys

import atheris

with atheris.instrument_imports(include=["filterd.protocols"]):
    from filterd.protocols.milter.conversation import Conversation, Mail
    from filterd.protocols.milter.edits import header_edits
    from filterd.protocols.milter.packets import MalformedError

HEADERS = [("X-Filterd-Spam", "spam")]


def outcome(mail: Mail) -> object:
    return mail.envelope, mail.raw, header_edits(mail.raw, mail, HEADERS, "[SPAM]", shadow=False)


def read(wire: bytes, step: int) -> list[object]:
    conversation, events = Conversation(max_message_size=500), []
    try:
        for at in range(0, len(wire), step):
            for event in conversation.feed(wire[at : at + step]):
                events.append(outcome(event) if isinstance(event, Mail) else event)
            if conversation.has_quit:
                break
    except MalformedError as error:
        assert str(error).isprintable()
        events.append(str(error))
    return events


def check(wire: bytes) -> None:
    assert read(wire, len(wire) + 1) == read(wire, 7)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
