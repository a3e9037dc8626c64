"""Made-up mail on a few topics, the same for the same seed."""

import random
from string import ascii_lowercase

COMMON = "the a of to and for with please your our this that today we you is are will have from about"
TOPICS = {
    "ham": "meeting agenda minutes review draft budget schedule notes project deadline colleague report lunch quarter",
    "spam": "winner prize casino pills cheap bonus jackpot lottery claim urgent million discount miracle guaranteed",
    "billing": "invoice refund payment charge receipt card overdue balance statement tax credit debit amount billed",
    "support": "crash error login password broken install update bug restart screen freeze timeout driver logfile",
    "sales": "quote pricing demo licence seats trial purchase enterprise upgrade contract volume reseller plan offer",
}


def text(topic, seed, length=60):
    draw = random.Random(f"{topic} {seed}")
    return " ".join(draw.choices(TOPICS[topic].split() + COMMON.split(), k=length))


def message(topic, seed, *, to="reader@example.org", body=None):
    head = f"From: sender{seed}@example.org\r\nTo: {to}\r\nSubject: {text(topic, f'subject {seed}', 4)}\r\n"
    return f"{head}\r\n{body or text(topic, seed)}\r\n".encode()


def lessons(each, topics=("ham", "spam"), start=0):
    return [(topic, message(topic, seed)) for seed in range(start, start + each) for topic in topics]


def sparse_message(topic, seed):
    """A few words out of hundreds, so that a handful of lessons cannot know a topic but a large pool can."""
    draw = random.Random(f"{topic} {seed}")
    words = [
        "".join(random.Random(f"{topic} word {draw.randrange(600)}").choices(ascii_lowercase, k=6)) for _ in range(14)
    ]
    return f"\r\n{' '.join(words)}\r\n".encode()


AUTHSERV_ID = "mx.example.org"


def letter(topic, seed, sender, *headers, proof="", body=None):
    """Unlike any other of its topic. `proof` is "dmarc" or "dkim", for a pass of the sender's domain."""
    domain = sender.rpartition("@")[2]
    results = {"dmarc": f"dmarc=pass header.from={domain}", "dkim": f"dkim=pass header.d={domain}"}
    stamp = [f"Authentication-Results: {AUTHSERV_ID}; {results[proof]}"] if proof else []
    head = [*stamp, *headers, f"From: {sender}", f"Subject: {text(topic, f'subject {seed}', 4)}"]
    return "\r\n".join([*head, "", body or text(topic, seed), ""]).encode()
