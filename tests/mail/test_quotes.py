import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.features.presets import PRESETS
from filterd.features.tokenizer import TokenSet
from filterd.mail.quotes import MAX_MARKS, split_reply
from filterd.model.bayes import Sample
from filterd.model.fitting import fit
from tests.mail.samples import LETTER, crlf, excerpt_of, multipart, part

FIRST, SECOND = "The invoice shows a double charge.", "Please refund the second payment."
NEW = f"{FIRST} {SECOND}"
OLD = "".join(f"The printer crashes with driver error {number} after the update.\n" for number in range(50))
QUOTED = "".join(f"> {line}\n" for line in OLD.splitlines())
WROTE = "On Mon, 2 Mar 2026 at 09:00, Support <support@example.org> wrote:"
OUTLOOK = "From: Support <support@example.org>\nSent: Monday, 2 March 2026 09:00\nTo: A reader\nSubject: Printer\n\n"
FORWARDED = "---------- Forwarded message ---------\nFrom: reader@example.org\nDate: 2 March 2026\nSubject: Hello\n\n"

PLAIN = {
    "above": f"{NEW}\n\n{WROTE}\n\n{QUOTED}",
    "below": f"{WROTE}\n{QUOTED * 9}\n{NEW}\n",
    "between": f"{QUOTED}{FIRST}\n{QUOTED}\n{SECOND}\n{QUOTED}",
    "wrapped attribution": f"{NEW}\n\n{WROTE.replace('<', '<' + chr(10))}\n{QUOTED}",
    "attribution alone": f"{NEW}\n\n{WROTE}\n{OLD}",
    "in German": f"Am 02.03.2026 um 09:00 schrieb Support:\n{QUOTED}{NEW}",
    "original message": f"{NEW}\n\n-----Original Message-----\n{OUTLOOK}{OLD}",
    "Outlook": f"{NEW}\n\n{OUTLOOK}{OLD}",
    "signature": f"{NEW}\n-- \n{OLD}",
    "signature above a quote": f"{NEW}\n--\n{OLD}\n{WROTE}\n{QUOTED}",
    "disclaimer": f"{NEW}\n\nThis e-mail and any attachments\nare confidential.\n{OLD}",
    "bare forward": f"{FORWARDED}{NEW}",
    "signed forward of a reply": f"-- \n{OLD}\n{FORWARDED}{NEW}\n\n{OUTLOOK}{OLD}",
}
HTML = {
    "blockquote": f"<p>{WROTE}</p><blockquote>{OLD}<blockquote>{OLD}</blockquote>{OLD}</blockquote>{NEW}",
    "Gmail": f"<div>{NEW}</div><div class=gmail_quote>{OLD}</div>",
    "Gmail, between": f"<div class='gmail_quote'><div class=gmail_attr>Support:</div><blockquote class=gmail_quote>"
    f"{OLD}</blockquote><div>{NEW}</div><blockquote>{OLD}</blockquote></div>",
    "Outlook": f"<p>{NEW}</p><hr><div><b>From:</b> Support<br><b>Sent:</b> Monday<br><b>To:</b> A reader</div>{OLD}",
    "signature": f"{NEW}<br>--&nbsp;<br>{OLD}",
    "signature by class": f"{NEW}<div class=gmail_signature>{OLD}</div>",
    "quoted by lines": NEW + "".join(f"<br>&gt; {line}" for line in OLD.splitlines()),
}


def plain(text):
    return part("text/plain", text.encode())


REPLIES = {
    **{name: plain(text) for name, text in PLAIN.items()},
    **{f"{name}, HTML": part("text/html", page.encode()) for name, page in HTML.items()},
    "attached": multipart("mixed", plain(NEW), part("message/rfc822", plain(OLD))),
}


@pytest.mark.parametrize("name", REPLIES)
def test_the_new_text_is_set_apart_and_the_whole_is_kept(name):
    excerpt = excerpt_of(REPLIES[name])
    assert excerpt.new_text == NEW
    assert "printer" in excerpt.text or name == "bare forward"
    assert excerpt_of(crlf(REPLIES[name])).new_text == NEW


@pytest.mark.parametrize(
    "text",
    [
        "From: the first of March, please bill us yearly.\nThank you.",
        "On 2 March I wrote to you about this:\nthe invoice is wrong.",
        "Totals\n------\n3 > 2\n-- and so on",
        "As mbox writes it:\n>From now on",
        f"-- \n{OLD}",
    ],
    ids=range(5),
)
def test_other_text_is_read_whole(text):
    assert excerpt_of(plain(text)).new_text == ""


@pytest.mark.parametrize(
    "raw",
    [
        plain(f"Begin forwarded message:\n\n> {NEW}\n-- \n{OLD}"),
        part("text/html", f"<blockquote>{NEW}</blockquote>".encode()),
    ],
    ids=["plain", "HTML"],
)
def test_a_quote_that_stands_alone_is_the_new_text(raw):
    assert excerpt_of(raw).new_text == f"> {NEW}"


def test_a_note_that_says_nothing_leaves_a_forward_bare():
    assert excerpt_of(plain(f"FYI\n\n{OUTLOOK}{NEW}")).new_text == f"FYI {NEW}"


def test_past_the_limit_all_is_new():
    new, quoted = split_reply("> old\nnew\n" * (MAX_MARKS + 3))
    assert (new.count("old"), quoted.count("old")) == (3, MAX_MARKS)


@given(st.lists(st.sampled_from(["\n", "\r\n", "> ", "-- ", " word ", WROTE, OUTLOOK, FORWARDED]), max_size=20))
def test_no_word_is_read_twice(pieces):
    assert "".join(split_reply("".join(pieces))).count("word") <= pieces.count(" word ")


def sample(raw, fields):
    return Sample(*TokenSet(excerpt_of(raw), frozenset(fields)).slots(fields, 16))


@pytest.mark.parametrize("preset", ["routing", "short-text", "sentiment", "language"])
@pytest.mark.parametrize("lessons_quote", [False, True])
def test_a_reply_is_routed_by_its_new_text(preset, lessons_quote):
    fields, smoothing = PRESETS[preset].fields, PRESETS[preset].smoothing
    topics = [["a wrong invoice", "refund my payment", "a double charge"], ["printer crashes", "driver update error"]]
    lessons = [
        (label, sample(plain(f"Case {case}: {text}" + f"\n> {text}" * lessons_quote), fields))
        for case in range(20)
        for label, texts in enumerate(topics)
        for text in texts
    ]
    model = fit(lessons, 2, [0.85] * len(fields), 16, smoothing).model
    assert model.scores(sample(plain(OLD), fields)).argmax() == 1
    assert [name for name, raw in REPLIES.items() if model.scores(sample(raw, fields)).argmax()] == []


def test_spam_cannot_hide_in_a_quote_beside_a_classifier_that_routes():
    spam, routing = PRESETS["spam"].fields, PRESETS["routing"].fields
    tokens = TokenSet(excerpt_of(LETTER + b"> cheap pills\n"), frozenset(spam + routing))
    tokens.slots(routing, 16)
    assert {*sample(plain("cheap pills"), ("word",)).slots} <= {*tokens.slots(spam, 16)[0]}
