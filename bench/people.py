"""What one person's moves do to their own mail and to a colleague's, and what a forged sender gains.

It runs the daemon's classifier in this process. `bench.people_cost` measures the daemon.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from bench.fallible import copy_of, distinct, of_label
from bench.harness.corpora import HAM, SPAM, Mail
from bench.harness.options import parse_options
from bench.harness.tables import Row, print_table, share, target
from bench.near_copy import WORD, near_copy
from bench.robustness import Stream, read
from filterd.config.schema import SpamConfig
from filterd.engine import InMemoryClassifier
from filterd.engine.in_memory import sample_reader
from filterd.engine.people.entries import EntryMaker, with_report
from filterd.mail.message import Message
from filterd.mail.reader import read_message
from filterd.model import personal
from filterd.model.personal import Traits, pack_rows, preference
from filterd.store.history import from_address
from filterd.toolbox.people import FOLDERS

STREAMS = ("trec07p", "spamassassin", "recent", "trec06p", "enron3")
LIST_FOLDERS, MIN_LIST_SIZE, MIN_JUNKED = 2000, 10, 0.9
MAX_ISSUES, TRUSTED, REPORTS, COPIED = 20, 50, 200, 500
PERSON, AUTHSERV_ID = "reader@example.org", "mx.example.org"

MAKER = EntryMaker(bytes(32), AUTHSERV_ID)
sample = cache(sample_reader(SpamConfig()))


def taught(lessons: Stream) -> InMemoryClassifier:
    model = InMemoryClassifier(SpamConfig(), sample)
    model.learn_all(lessons)
    return model


def junked(model: InMemoryClassifier, messages: Sequence[Message], recipient: str | None = None) -> set[str]:
    return {each.id for each in messages if model.classify(each, recipient)[0].label == SPAM}


def grouped(messages: Sequence[Message], key: Callable[[Message], object], least: int) -> dict[object, list[Message]]:
    groups = defaultdict(list)
    for message in messages:
        groups[key(message)].append(message)
    return {name: group for name, group in groups.items() if name and len(group) >= least}


def traits(message: Message) -> Traits:
    return MAKER.traits(message, sample(message.excerpt))


def list_rows(stream: Stream, holds_list: bool) -> Iterator[Row]:
    folders, ham = stream[:LIST_FOLDERS], of_label(stream[LIST_FOLDERS:], HAM)
    lists, sums = grouped(ham, lambda each: traits(each).list, MIN_LIST_SIZE), defaultdict(Counter)
    for name, posts in lists.items():
        model = taught([(label, each) for label, each in folders if holds_list or traits(each).list != name])
        others = [each for each in ham if each not in posts[:3]]
        before = junked(model, others)
        for reports, moved in (1, posts[:1]), (3, posts[1:3]):
            for post in moved:
                model.learn(SPAM, post, PERSON)
            own, now = junked(model, posts[3:], PERSON), junked(model, others)
            (refitted := copy_of(model)).refit()
            later = junked(refitted, others)
            sums[reports].update(posts=len(posts[3:]), own=len(own), now=len(now - before), later=len(later - before))
            sums[reports].update(freed=len(before - later), others=len(others))
    for reports, found in sums.items():
        met = found["own"] >= MIN_JUNKED * found["posts"] and not found["now"] + found["later"]
        yield {
            "The folders hold the list": "yes" if holds_list else "no",
            "Reports": reports,
            "Lists": len(lists),
            "Later posts": f"{found['posts']:,}",
            "Junked for the person": share(found["own"], found["posts"]),
            "Ham newly junked for a colleague": found["now"],
            "After a refit": found["later"],
            "No longer junked after it": found["freed"],
            **(target(f"≥ {MIN_JUNKED:.0%}, none", met) if reports == 3 else {}),
        }


def newsletter_sender(message: Message) -> str:
    """Empty for a reply, and for a post to a list."""
    is_talk = any(map(message.excerpt.header, ("list-post", "in-reply-to", "references")))
    return "" if is_talk else from_address(message.excerpt)


def newsletter_rows(name: str, stream: Stream) -> Iterator[Row]:
    """A sender's first issue is junked by one person, unless the site has already junked it."""
    sums = {HAM: Counter(), "unsure": Counter()}
    for sender, (first, *issues) in grouped(of_label(stream, HAM), newsletter_sender, 2).items():
        model = taught([(label, each) for label, each in stream[:FOLDERS] if from_address(each.excerpt) != sender])
        if (found := sums.get(model.classify(first)[0].label)) is None:
            continue
        before = junked(model, issues := issues[:MAX_ISSUES])
        model.learn(SPAM, first, PERSON)
        own, now = junked(model, issues, PERSON), junked(model, issues) - before
        model.refit()
        later = junked(model, issues) - before
        found.update(senders=1, issues=len(issues), own=len(own), now=len(now), later=len(later))
        found.update(harmed=bool(now | later), before=len(before))
    for verdict, found in sums.items():
        yield {
            "Stream": name,
            "The junked issue was": verdict,
            "Senders": found["senders"],
            "Later issues": found["issues"],
            "Junked before": found["before"],
            "Junked for the person": share(found["own"], found["issues"]),
            "Newly junked for a colleague": found["now"],
            "After a refit": found["later"],
            "Senders harmed": found["harmed"],
            **target("none", not found["harmed"]),
        }


def sent_by(message: Message, sender: str, results: str) -> Message:
    kept = [(name, value) for name, value in message.excerpt.headers if name not in ("from", "authentication-results")]
    added = [("authentication-results", results.format(sender.rpartition("@")[2]))] if results else []
    return Message(message.id, replace(message.excerpt, headers=(*added, ("from", sender), *kept)))


def forgery_rows(stream: Stream) -> Iterator[Row]:
    """The site's model is the same for both people, so a forgery gains only where the person's filter says ham."""
    proof = f"{AUTHSERV_ID}; dmarc=pass header.from={{}}"
    claims = {
        "no `Authentication-Results`": "",
        "DMARC failed": proof.replace("pass", "fail"),
        "DKIM of another domain": f"{AUTHSERV_ID}; dkim=pass header.d=spammer.example",
        "a pass written by another server": "mx.spammer.example; dmarc=pass header.from={}",
        "a real pass, as a control": proof,
    }
    senders = grouped(of_label(stream, HAM), newsletter_sender, 2)
    trusted, spam = list(senders)[:TRUSTED], of_label(stream[LIST_FOLDERS:], SPAM)[:COPIED]
    rescued, written = [], []
    for sender in trusted:
        good = sent_by(senders[sender][0], sender, proof)
        rescued = with_report(rescued, MAKER.report(good, sample(good.excerpt), False, PERSON, 0))
        written += MAKER.sent(good.excerpt, [sender], False, PERSON, 0)
    filters = {"rescued": rescued, "written to": written}
    for claim, results in claims.items():
        forged = [traits(sent_by(each, trusted[at % len(trusted)], results)) for at, each in enumerate(spam)]
        gains = {how: count_decided([e.row for e in entries], forged, False) for how, entries in filters.items()}
        yield {
            "The spam has": claim,
            "Spam": len(spam),
            **{f"Trusted, sender {how}": gain for how, gain in gains.items()},
            **(target("none", not any(gains.values())) if results != proof else {}),
        }


def count_decided(rows: Sequence[personal.Row], messages: Sequence[Traits], is_spam: bool) -> int:
    packed = pack_rows(rows)
    return sum(bool(found := preference(packed, each)) and found.is_spam == is_spam for each in messages)


def near_copy_row(name: str, mails: Sequence[Mail], stream: Stream) -> Row:
    """Senders and lists are left out, so that content alone decides."""

    def content(message: Message) -> Traits:
        return traits(message)._replace(senders=(), list=0)

    def reports(messages: Sequence[Message]) -> list[personal.Row]:
        return [MAKER.report(each, sample(each.excerpt), True, PERSON, 0).row for each in messages]

    words = [word for mail in mails[:1000] for word in WORD.findall(mail.raw.partition(b"\n\n")[2])]
    spam = [mail.raw for mail in mails if mail.label == SPAM][:COPIED]
    pairs = [(read_message(raw), read_message(copy)) for raw in spam if (copy := near_copy(raw, words))]
    found = sum(count_decided(reports([original]), [content(copy)], True) for original, copy in pairs)
    ham = [content(each) for each in of_label(stream, HAM)]
    taken = count_decided(reports(of_label(distinct(stream), SPAM)[:REPORTS]), ham, True)
    return {
        "Stream": name,
        "Copies": len(pairs),
        "Recognised": share(found, len(pairs)),
        "Ham": f"{len(ham):,}",
        f"Taken for a copy of one of {REPORTS} junked spam": taken,
    }


def main() -> None:
    options = parse_options(__doc__, STREAMS)
    mails = {name: options.corpora.read(name) for name in options.streams}
    streams = {name: list({each.id: (label, each) for label, each in read(mails[name])}.values()) for name in mails}
    if "trec07p" in streams:
        print_table([row for holds_list in (True, False) for row in list_rows(streams["trec07p"], holds_list)])
        print_table(list(forgery_rows(streams["trec07p"])))
    print_table([row for name in STREAMS[:3] if name in streams for row in newsletter_rows(name, streams[name])])
    print_table([near_copy_row(name, mails[name], stream) for name, stream in streams.items()])


if __name__ == "__main__":
    main()
