from hypothesis import example, given
from hypothesis import strategies as st

from filterd.config.canonical import mailbox
from filterd.engine.people.entries import _sender
from filterd.mail.message import Envelope, Excerpt
from filterd.mail.senders import claimed_senders

noise = st.lists(st.sampled_from([*'"<>()@,;:\\ .+é', "Desk", "a@b"]), max_size=4).map("".join)


@given(noise, st.sampled_from(["<{}>", "{}", '"A, b" <{}>', "{} (Desk)"]), noise)
@example("Desk ", "<{}>", "")
def test_a_plain_from_gives_the_same_sender_as_the_full_parser(before, form, after):
    excerpt = Excerpt(headers=(("from", before + form.format("News@Example.org") + after),))
    assert _sender(excerpt) == next(map(mailbox, claimed_senders(excerpt, Envelope())), "")
