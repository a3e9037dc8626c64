import base64
import gzip
import os
import re
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.errors import InvalidInputError
from filterd.importers import site
from filterd.importers.folder_roles import role_of
from filterd.importers.maildirs import find_maildirs
from filterd.importers.site import read_user
from tests.support.maildirs import folder, keep
from tests.support.messages import message


def read(maildir, cap=100):
    """Each lesson's label by the number in its sender's address, and what was skipped."""
    skipped = Counter()
    mail = read_user([maildir], cap, 10_000, skipped)
    return {int(re.search(r"\d+", each.message.excerpt.header("from"))[0]): each.label for each in mail}, +skipped


def modified_utf7(name):
    def shifted(run):
        return f"&{base64.b64encode(run[0].encode('utf-16-be'), b'+,').decode().rstrip('=')}-"

    return re.sub(r"[^ -~]+", shifted, name)


@pytest.mark.parametrize(
    ("maildir", "root", "owner"),
    [
        ("vmail/example.org/ann", "vmail", "ann@example.org"),
        ("vmail/example.org/Ann/Maildir", "vmail", "ann@example.org"),
        ("vmail/example.org/ann/Maildir", "vmail/example.org", "ann@example.org"),
        ("vmail/example.org/ann/Maildir", "vmail/example.org/ann/Maildir", "ann@example.org"),
        ("vmail/example.org/mail", "vmail", "mail@example.org"),
        ("vmail/example.org/cur", "vmail", "cur@example.org"),
        ("vmail/example.org/ann/mail", "vmail", "ann@example.org"),
        ("vmail/office.lan/ann", "vmail", "ann@office.lan"),
        ("vmail/ann@example.org", "vmail", "ann@example.org"),
        ("vmail/example.org/ann@example.org/Maildir", "vmail", "ann@example.org"),
        ("vmail/vmail1/example.org/a/n/n/ann-2026.01.02.03.04.05/Maildir", "vmail", "ann@example.org"),
        ("home/ann/Maildir", "home", "ann"),
        ("home/jane.li/Maildir", "home", "jane.li"),
        ("home.bak/ann/.maildir", "home.bak/ann", "ann"),
    ],
)
def test_an_owner_is_named_as_their_login(tmp_path, maildir, root, owner):
    folder(folder(tmp_path / maildir) / ".Junk")
    assert find_maildirs(tmp_path / root, (), Counter()) == {owner: [tmp_path / maildir]}


def test_aliases_backups_and_spam_traps_are_no_users(tmp_path):
    ann = folder(tmp_path / "example.org/ann")
    (tmp_path / "example.net").symlink_to("example.org")
    for other in "bob/backup/old", "example.org/spam", "example.org/red\x1b[31m":
        folder(tmp_path / other)
    (tmp_path / "bob/.profile").touch()
    assert find_maildirs(tmp_path, (), skipped := Counter()) == {"ann@example.org": [ann]}
    assert +skipped == {"spam_mailbox": 1, "bad_owner": 1}


def test_a_wrong_root_is_refused_with_its_cause(tmp_path):
    junk = folder(folder(tmp_path / "ann/Maildir") / ".Junk")
    for root, cause in (junk, "whole Maildir"), (tmp_path / "none", "No such file"), (junk / "cur", "no user's"):
        with pytest.raises(InvalidInputError, match=cause):
            find_maildirs(root, (), Counter())


def test_every_name_of_junk_and_trash_in_the_sieve_script_is_known():
    script = (Path(__file__).parents[2] / "deploy/dovecot/filterd/report.sieve").read_text()
    for role, names in re.findall(r'(?m)^set (?::lower )?"(junk|trash)" "(?:\$\{\w+\}\|)?(.+)";', script):
        plain = re.sub(r"\(([^|)]*)[^)]*\)\??|\[(.)[^]]*\]|\?", r"\1\2", names).replace(".+", "Objekte")
        for name in plain.split("|"):
            assert role_of([name]) == role_of([f".INBOX.{modified_utf7(name)}.2026"]) == role, name


@given(st.lists(st.text("&-+,.AZaz09 é\udcff"), max_size=3))
def test_whatever_is_below_trash_is_trash(names):
    assert role_of(["Trash", *names]) == "trash"


@pytest.mark.parametrize("prefix", [".", ".INBOX.", ""], ids=["Maildir++", "Courier", "fs"])
def test_the_folder_and_the_flags_decide(tmp_path, prefix):
    places = [
        ("", "S", "ham"),
        ("", "R", "ham"),
        ("Archive", "", "ham"),
        ("Projects", "FS", "ham"),
        ("Junk", None, "spam"),
        (modified_utf7("Спам"), "S", "spam"),
        ("", None, "unread"),
        ("", "Fabs", "unread"),
        ("Lists", "", "unread"),
        ("", "ST", "deleted"),
        ("Junk", "T", "deleted"),
        (modified_utf7("Gelöschte Elemente"), "S", "trash"),
        (modified_utf7("Éléments envoyés"), "S", "sent"),
        ("Drafts", "S", "drafts"),
        ("Not spam", "S", "unclear"),
        ("Not junk from ann@spam.example.org", "S", "not_junk_from"),
    ]
    for at, (name, flags, _) in enumerate(places):
        keep(tmp_path / (name and prefix + name), message("ham", at), flags)
    labels = {at: result for at, (*_, result) in enumerate(places) if result in ("ham", "spam")}
    assert read(tmp_path) == (labels, Counter(result for *_, result in places[len(labels) :]))


def test_what_filterd_filed_is_no_lesson_unless_it_was_moved(tmp_path):
    cases = [(name, verdict) for name in ("", ".Junk") for verdict in (b"ham", b"spam", b"unsure")]
    for at, (name, verdict) in enumerate(cases):
        keep(tmp_path / name, b"Return-Path: <>\r\nX-Filterd-Spam: %b\r\n%b" % (verdict, message("ham", at)))
    assert read(tmp_path) == ({1: "ham", 2: "ham", 3: "spam", 5: "spam"}, {"filed_by_filterd": 2})


def test_the_cap_takes_the_newest_and_leaves_room_for_both_labels(tmp_path):
    files = [keep(tmp_path / (".Junk" if at < 3 else ""), message("ham", at)) for at in range(12)]
    os.utime(files[11], (1e9, 1e9))  # It was migrated from an older server.
    assert read(tmp_path, 4) == ({1: "spam", 2: "spam", 9: "ham", 10: "ham"}, {"over_cap": 8})
    assert Counter(read(tmp_path, 9)[0].values()) == {"spam": 3, "ham": 6}


def test_no_file_stops_the_reading(tmp_path, monkeypatch):
    maildir = tmp_path / "Maildir"
    folder(maildir / ".Junk")
    raws = [gzip.compress(message("ham", 0)), message("ham", 1), message("ham", 1), b"", b"CRYPTED\3\7", b"\x1f\x8bcut"]
    for raw in *raws, message("ham", 2, body="x" * 10_000), gzip.compress(bytes(10**6)):
        keep(maildir, raw)
    for name in "", ".Spam":
        keep(maildir / name, message("ham", 3))
    os.mkfifo(maildir / "cur/pipe:2,S")
    (maildir / "cur/link:2,S").symlink_to(keep(tmp_path / "other", message("ham", 4)))
    (maildir / ".Shared").symlink_to(tmp_path / "other")
    gone, answered, read_lesson = keep(maildir, message("ham", 5)), keep(maildir, message("ham", 6)), site.read_lesson
    keep(maildir, message("ham", 7))

    def while_a_client_works(raw):
        if gone.exists():
            gone.unlink()
            answered.rename(str(answered).replace(":2,S", ":2,RS"))
        return read_lesson(raw)

    monkeypatch.setattr(site, "read_lesson", while_a_client_works)
    labels, skipped = read(maildir)
    assert labels == dict.fromkeys([0, 1, 6, 7], "ham")
    assert skipped == Counter(
        empty_folder=1, duplicate=1, not_mail=3, unreadable=1, too_large=2, in_both=2, link=2, vanished=1
    )
