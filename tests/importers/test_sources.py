import gzip
import io
import mailbox
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.errors import InvalidInputError, TooLargeError
from filterd.importers.index import read_index
from filterd.importers.mbox import Source
from filterd.importers.sources import Reader, only_message, read_path
from filterd.mail import scan
from tests.mail.samples import BOM, LETTER, MBOX_LINE, crlf

OTHER = b"Subject: Other\n\ntext\n"
MBOX = MBOX_LINE + LETTER.replace(b"\nFrom now", b"\n>From now") + b"\n" + MBOX_LINE + OTHER + b"\n"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder / next(iter(files))


def messages(path, max_size=10_000_000):
    return [source.raw for source in read_path(path, max_size)]


def test_a_message_file(tmp_path):
    path = write(tmp_path, {"a.eml": LETTER})
    assert list(read_path(path, len(LETTER))) == [Source(str(path), LETTER)]


@pytest.mark.parametrize("opening", [b"", BOM, b"\n"])
@pytest.mark.parametrize("save", [bytes, crlf])
def test_an_mbox(tmp_path, save, opening):
    assert messages(write(tmp_path, {"box": save(opening + MBOX)})) == [save(LETTER), save(OTHER)]


@pytest.mark.parametrize(
    "line",
    [
        b"From - Mon Mar 02 09:00:00 2026",
        b"From a at example.org  Mon Mar  2 09:00 2026",
        b"From a@example.org",
        b"From ",
        b"From -",
        b"From",
        b"From desk 2026-03-02T09:00:00Z",
    ],
)
def test_other_separators(tmp_path, line):
    assert messages(write(tmp_path, {"box": (line + b"\n" + OTHER + b"\n") * 2})) == [OTHER, OTHER]


def test_an_mbox_written_by_the_standard_library(tmp_path):
    written = [OTHER + b"a" * size + b"\n" for size in range(scan.WINDOW - 120, scan.WINDOW, 10)] + [LETTER]
    box = mailbox.mbox(tmp_path / "box")
    for raw in written:
        box.add(raw)
    box.close()
    assert messages(tmp_path / "box", scan.WINDOW + 100) == written


def test_prose_that_starts_with_from_does_not_split_a_message(tmp_path):
    raw = LETTER + b"\nFrom noon until Mon at 9:30\nNote: closed\n"
    assert messages(write(tmp_path, {"a.eml": MBOX_LINE + raw})) == [raw]


@given(
    st.lists(st.lists(st.sampled_from([b"From \n", b"From: a\n", b">From b\n", b"\n", b"c\n"])), min_size=1),
    st.sampled_from([(b"From \n", b"\n"), (MBOX_LINE, b"\n"), (b"\1\1\1\1\n" + MBOX_LINE, b"\n\1\1\1\1\n")]),
    st.sampled_from([bytes, crlf]),
)
def test_any_mailbox_gives_back_its_messages(bodies, around, save):
    written = [OTHER + b"".join(lines) for lines in bodies]
    box = b"".join(around[0] + re.sub(rb"(?m)^(?=>*From )", b">", raw) + around[1] for raw in written)
    assert [each.raw for each in Reader(999).read_stream("box", io.BytesIO(save(box)))] == list(map(save, written))


@pytest.mark.parametrize(
    ("flags", "is_deleted"),
    [
        (b"X-Mozilla-Status: 0009", True),
        (b"X-Mozilla-Status: 0001\nX-Mozilla-Status2: 00200000", True),
        (b"X-Status: AD", True),
        (b"X-Evolution: 0000001f-0012", True),
        (b"X-Mozilla-Status: 0001\nX-Status: D", False),
        (b"X-Status: Delivered", False),
        (b"X-Mozilla-Status: junk", False),
    ],
)
def test_deleted_mail_in_an_mbox_is_skipped(tmp_path, flags, is_deleted):
    entry = b"From \n" + flags + b"\n" + OTHER
    assert len(messages(write(tmp_path, {"box": MBOX + entry}))) == 3 - is_deleted
    assert only_message("the body", entry).endswith(OTHER)


def emlx(raw, flags=1):
    properties = b'<?xml version="1.0"?>\n<plist><dict><key>flags</key>\n<integer>%d</integer></dict></plist>\n'
    return b"%-10d\n%b%b" % (len(raw), raw, properties % flags)


@pytest.mark.parametrize("save", [bytes, crlf])
def test_an_emlx_file_is_its_message_alone(tmp_path, save):
    assert messages(write(tmp_path, {"1.emlx": save(emlx(LETTER))})) == [save(LETTER)]
    assert messages(write(tmp_path, {"ticket": b"12\nOrder: lost in the post\n"})) == [b"12\nOrder: lost in the post\n"]


def test_apple_mails_library_and_export(tmp_path):
    data = "V10/account/INBOX.mbox/id/Data"
    files = {f"{data}/1/Messages/1.emlx": emlx(LETTER), f"{data}/Messages/2.partial.emlx": emlx(OTHER)}
    files |= {f"{data}/Messages/3.emlx": emlx(LETTER, 3), f"{data}/Attachments/2/a.emlx": emlx(LETTER)}
    files |= {"V10/account/INBOX.mbox/Info.plist": b"<plist/>", "V10/account/Junk.mbox/Messages/4.emlx": emlx(OTHER)}
    write(tmp_path / "Mail", files)
    write(tmp_path, {"Saved.mbox/mbox": MBOX, "Saved.mbox/table_of_contents": b"\0\1"})
    for path in "Mail", "Mail/V10/account", "Mail/V10/account/INBOX.mbox", "Saved.mbox":
        assert messages(tmp_path / path) == [LETTER, OTHER]


@pytest.mark.parametrize("name", ["tickets.csv", "export.txt"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_table_is_its_rows(tmp_path, name, encoding):
    table = write(tmp_path, {name: "Id\tSubject\tBody\n1\tOther\ttext\n2\t\tmore\n".encode(encoding)})
    assert messages(table) == [OTHER.strip(), b"more"]


@pytest.mark.parametrize(
    ("one", "cause"),
    [
        (b"Von:\tAnn\r\nGesendet:\tMontag\r\nBetreff:\t%d\r\n\r\nHallo\r\n\r\n", "by Outlook"),
        (b"From: a@example.org\nTo: b@example.org\nMessage-ID: <%d@example.org>\n\nHello\n", "no mbox `From `"),
    ],
)
def test_messages_with_nothing_sure_between_them_are_refused(one, cause):
    def read(raw):
        return [
            source.raw
            for source in Reader(999, refuse_joined=True).read_stream("saved", io.BytesIO(raw), is_named=True)
        ]

    assert read(one % 1) == [one % 1]
    with pytest.raises(InvalidInputError, match=f"several messages.*{cause}"):
        read(one % 1 + one % 2)


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(MBOX)))
    assert [source.name for source in read_path(Path("-"), 999)] == [f"standard input, message {n}" for n in (1, 2)]


def test_a_maildir_is_cur_and_new_alone(tmp_path):
    others = [
        "tmp/3",
        ".Junk/cur/4",
        "Junk/cur/5",
        "dovecot.index",
        "dovecot-uidlist",
        "notes",
        "cur/.6",
        "cur/7:2,STa",
    ]
    write(tmp_path, {"new/1": OTHER, "cur/2:2,S": MBOX} | dict.fromkeys(others, b"Subject: No\n"))
    assert messages(tmp_path) == [MBOX, OTHER]


def test_a_maildir_may_change_while_it_is_read(tmp_path):
    write(tmp_path, {"cur/1:2,": LETTER, "new/2": OTHER, "new/3": LETTER})
    sources = read_path(tmp_path, 999)
    next(sources)
    (tmp_path / "new/2").rename(tmp_path / "cur/2:2,S")
    (tmp_path / "new/3").unlink()
    assert [source.raw for source in sources] == [OTHER]


def test_a_folder_of_messages(tmp_path):
    others = [".DS_Store", "a.eml~", "Thumbs.db", "index", "Junk/c.eml"]
    write(tmp_path, {"b.eml": OTHER, "a.eml": LETTER, "empty": b""} | dict.fromkeys(others, b"no"))
    assert messages(tmp_path) == [LETTER, OTHER]


@pytest.mark.parametrize(
    ("files", "cause"),
    [({"INBOX/cur/1": LETTER, "Junk/cur/2": OTHER}, "no messages"), ({"Inbox": MBOX, "Junk": MBOX}, "mailbox Junk")],
)
def test_a_parent_of_mailboxes_is_refused(tmp_path, files, cause):
    write(tmp_path, files)
    with pytest.raises(InvalidInputError, match=cause):
        next(read_path(tmp_path, 999))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (BOM + b" \n", "empty"),
        (gzip.compress(LETTER, mtime=0), "unpack"),
        (b"%PDF-1.7", "document"),
        (LETTER.decode().encode("utf-16"), "UTF-16"),
        (b"\x7fELF\0", "binary"),
    ],
)
def test_what_is_not_mail_is_refused(tmp_path, content, cause):
    with pytest.raises(InvalidInputError, match=f"given: .*{cause}"):
        messages(write(tmp_path, {"given": content}))


def test_a_missing_path_is_named_on_one_line(tmp_path):
    with pytest.raises(InvalidInputError, match=r"a\\nb': No such file"):
        messages(tmp_path / "a\nb")


@pytest.mark.parametrize("size", [1000, 1_000_000])
def test_a_message_over_the_limit_is_named(tmp_path, size):
    with pytest.raises(TooLargeError, match=r"box, message 3: .* 999 bytes"):
        messages(write(tmp_path, {"box": MBOX + MBOX_LINE + OTHER + b"a" * size}), 999)


@pytest.mark.parametrize(
    "index",
    [
        "Spam data/a b.eml\nham data/c,d.eml",
        "\ufeffSpam\tdata/a b.eml\r\n\r\nham\tdata/c,d.eml\t\r\n",
        "# Mail\n  Spam   data/a b.eml \rham  data\\c,d.eml\n",
        'Label,Path\nSpam, data/a b.eml\n,\n"ham","data/c,d.eml"\n',
        'label,file,notes\nSpam,data/a b.eml,odd\nham,"data/c,d.eml",\n',
        "sep=;\nclass;file_name\nSpam;data/a b.eml;\nham;data/c,d.eml\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_index_as_people_save_it(tmp_path, index, encoding):
    path = write(
        tmp_path,
        {
            "index": (index.lstrip("\ufeff") if encoding == "utf-16" else index).encode(encoding),
            "data/a b.eml": LETTER,
            "data/c,d.eml": OTHER,
        },
    )
    assert read_index(path) == [("Spam", tmp_path / "data/a b.eml"), ("ham", tmp_path / "data/c,d.eml")]


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        (b"ham a.eml\n\nspam\n", "line 3: expected a label and then a path"),
        (b"ham b.eml\n", "line 1: there is no file 'b.eml'"),
        (b"a.eml ham\n", "line 1: there is no file 'ham'"),
        (b"ham " + b"a" * 9000, "line 1: longer than"),
        (b"label path\n", "no `label path` line"),
        (b"ham caf\xe9.eml", "UTF-8"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_index_is_refused(tmp_path, index, cause):
    with pytest.raises(InvalidInputError, match=f"index.*{cause}"):
        read_index(write(tmp_path, {"index": index, "a.eml": LETTER}))


def test_saved_mail_is_read_whatever_its_subject_made_of_its_name(tmp_path):
    write(tmp_path, {"Dovecot-upgrade.eml": LETTER, "Index-fund offer.eml": OTHER})
    assert messages(tmp_path) == [LETTER, OTHER]


def test_a_table_of_two_columns_is_read_as_rows_under_any_name(tmp_path):
    write(tmp_path, {"a.txt": b"Text,Desk\nRefund,billing\nCrash,support\nQuote,sales\n"})
    assert messages(tmp_path / "a.txt") == [b"Refund", b"Crash", b"Quote"]


def test_json_lines_are_refused_under_any_name(tmp_path):
    write(tmp_path, {"a.txt": b'{"text": "Refund"}\n{"text": "Crash"}\n'})
    with pytest.raises(InvalidInputError, match="JSON"):
        messages(tmp_path / "a.txt")
