"""States the facts of an excerpt, which `config/facts.py` names. It takes bounded time, and never looks anything up.

They follow from what is stored, so a refit finds them in old lessons too.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from unicodedata import normalize

from filterd.config.facts import Site
from filterd.features.alphabet import VALUES, code_points
from filterd.mail.message import Excerpt
from filterd.mail.senders import addresses_in, server_results
from filterd.mail.urls import host_of, registered_domain

SHORTEST_NAME_WITH_A_TYPO = 6
MAX_RESULT_HEADERS = 5

_DOMAIN = re.compile(r"@([\w.-]{1,255})")
_SIGNER = re.compile(r"(?:^|;)\s*d\s*=\s*([\w.-]{1,255})")
_SPELLED_ADDRESS = re.compile(r"(?<![\w.+=%&-])[\w.+=%&-]++@[\w-]++(?:\.[\w-]++)++")
_NAME_WORD = re.compile(r"[a-z0-9]{3,}")
_CLASSIC_TLDS = ("com", "org", "net", "edu", "gov", "mil", "int")
_RESULTS = {"pass": "pass", "fail": "fail", "softfail": "fail", "hardfail": "fail"}
_CONFUSED = (("rn", "m"), ("vv", "w"), ("0", "o"), ("1", "l"), ("i", "l"), ("5", "s"), ("-", ""))
# Programs and scripts, shortcuts, disk images, documents with macros, and pages, which open outside the mail reader.
_RISKY_FILES = frozenset(
    f"file.{extension}"
    for extensions in (
        "exe com scr pif cpl dll msi msix appx jar apk bat cmd ps1 vbs vbe js jse wsf hta chm reg xll",
        "lnk url rdp iso img vhd vhdx docm dotm xlsm xlam pptm one htm html shtml xhtml mht svg",
    )
    for extension in extensions.split()
)
_FOUND_BY_THE_READER = ("link-mismatch", "password-form", "image-only")


def facts_of(excerpt: Excerpt, site: Site) -> tuple[str, ...]:
    """
    >>> facts_of(Excerpt((("from", "desk@examp1e.org"), ("reply-to", "desk@example.net"))), Site("", ("example.org",)))
    ('look-alike', 'reply-to-foreign', 'tld-classic', 'unsigned')
    """
    top = dict(excerpt.headers[::-1])
    senders = addresses_in(top.get("from", ""))
    domain = "".join(_domains(senders[:1]))
    results = _results(excerpt, site.authserv_id)
    signatures = [value for name, value in excerpt.headers if name == "dkim-signature"]
    replied = addresses_in(top["reply-to"]) if "reply-to" in top else []
    reply_to = _domains(replied[:10])
    parties = {
        # Before delivery there is no Return-Path yet, but the server's SPF result names the same sender.
        "return-path": _domains([top.get("return-path") or _spf_sender(results)]),
        # A reply goes to each of its addresses, so one stranger is enough.
        "reply-to": reply_to - {domain} or reply_to,
        "signer": {registered_domain(signer[1]) for signer in map(_SIGNER.search, signatures) if signer},
    }
    facts = [f"{name}-{'aligned' if domain in its else 'foreign'}" for name, its in parties.items() if its and domain]
    if domain and not signatures:
        facts.append("unsigned")
    if domain and (linked := {registered_domain(host) for host in {*map(host_of, excerpt.urls)} if host}):
        facts.append(f"links-{'aligned' if linked == {domain} else 'mixed' if domain in linked else 'foreign'}")
    facts += _authentication(results)
    if domain:
        facts += _of_the_domain(domain, top["from"].rpartition("<")[0])
    if len(senders) == 1 and _shows_another_address(top["from"]):
        facts.append("display-name")
    own = {*map(registered_domain, site.domains)} or _domains([top.get("to", "")])
    hosts = _DOMAIN.findall(" ".join(senders[:1] + replied[:2]).lower())[:3]
    if any(_looks_like(host, each) for host in hosts if registered_domain(host) not in own for each in own):
        facts.append("look-alike")
    if not _RISKY_FILES.isdisjoint(excerpt.structure):
        facts.append("risky-attachment")
    return tuple(sorted([*facts, *filter(excerpt.structure.__contains__, _FOUND_BY_THE_READER)]))


def _domains(texts: Iterable[str]) -> set[str]:
    return {registered_domain(host) for text in texts for host in _DOMAIN.findall(text)[:10]}


def _of_the_domain(domain: str, display_name: str) -> Iterator[str]:
    tld = domain.rpartition(".")[2]
    yield "tld-classic" if tld in _CLASSIC_TLDS else "tld-country" if len(tld) == 2 else "tld-new"
    if words := {*_NAME_WORD.findall(display_name.lower())} - {"the", *_CLASSIC_TLDS}:
        yield "name-aligned" if any(word in domain.replace("-", "") for word in words) else "name-foreign"


def _results(excerpt: Excerpt, authserv_id: str) -> list[list[str]]:
    """Each of a server's checkers may write a header of its own. For each method, the topmost that has it counts."""
    headers = [value for name, value in excerpt.headers if name == "authentication-results"]
    results: list[list[str]] = []
    for header in headers[: MAX_RESULT_HEADERS if authserv_id else 1]:
        if not (found := server_results(header, authserv_id)):
            break
        known = {*map(_method, results)}
        results += [words for words in found if _method(words) not in known]
    return results


def _method(words: list[str]) -> str:
    return words[0].partition("=")[0].partition("/")[0]


def _spf_sender(results: list[list[str]]) -> str:
    senders = (word for words in results for word in words if word.startswith("smtp.mailfrom="))
    return "@" + re.split("[=@]", next(senders, ""))[-1]


def _authentication(results: list[list[str]]) -> Iterator[str]:
    """Of several signatures, one that passes is enough."""
    said = [(_method(words), words[0].partition("=")[2]) for words in results]
    for method in ("spf", "dkim", "dmarc"):
        found = {_RESULTS.get(result, "none") for name, result in said if name == method}
        if found:
            yield f"{method}-{next(filter(found.__contains__, ('pass', 'fail', 'none')))}"


def _shows_another_address(header: str) -> bool:
    shown = normalize("NFKC", header).lower()
    spelled = _SPELLED_ADDRESS.findall(shown) if shown.count("@") > 1 else []
    return len({*spelled}) > 1


@lru_cache(maxsize=4096)
def _looks_like(host: str, own: str) -> bool:
    """`host` holds the whole of `own`, or its registered name differs from that one's by a glance or one typo.

    >>> [_looks_like(host, "example.org") for host in ("exarnple.org", "example.org.test", "exmaple.net", "sample.org")]
    [True, True, True, False]
    """
    name, own_name = (_skeleton(each.partition(".")[0]) for each in (registered_domain(host), own))
    holds_own = f".{own}.".replace("-", ".") in f".{host}.".replace("-", ".")
    is_typo = len(own_name) >= SHORTEST_NAME_WITH_A_TYPO and not _less_a_letter(name).isdisjoint(
        _less_a_letter(own_name)
    )
    return holds_own or name == own_name or is_typo


def _less_a_letter(name: str) -> set[str]:
    """Two names share one of these if a letter was added, dropped, changed or moved."""
    return {name[:at] + name[at + 1 :] for at in range(len(name) + 1)}


@lru_cache(maxsize=256)
def _skeleton(label: str) -> str:
    """One spelling for all the labels that look the same."""
    with suppress(UnicodeError):
        label = label.encode().decode("idna")
    letters = "".join(filter(str.isascii, map(chr, VALUES.take(code_points(normalize("NFKD", label)), mode="clip"))))
    for confused, plain in _CONFUSED:
        letters = letters.replace(confused, plain)
    return letters or label
