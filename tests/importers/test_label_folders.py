import pytest

from filterd.errors import NotFoundError
from filterd.importers.label_folders import read_label_folders
from filterd.importers.label_names import LabelNames
from filterd.importers.skipped import Skipped
from filterd.names import known_name

MBOX = b"From \nSubject: Hello\n\ntext\n"


def read(parent, files, names):
    for name in files:
        (parent / name).parent.mkdir(parents=True, exist_ok=True)
        (parent / name).write_bytes(MBOX)
    skipped = Skipped()
    found = {str(file.path.relative_to(parent)): label for label, file in read_label_folders(parent, names, skipped)}
    return found, skipped.figures()["skipped_by_cause"]


@pytest.mark.parametrize("names", [LabelNames(["billing", "sales"]), LabelNames([], is_open=True)])
def test_subfolders_have_their_parents_label(tmp_path, names):
    files = ["billing/1.eml", "billing/2026/01/2.eml", ".billing.2025/cur/3", "sales", "sales.sbd/2026"]
    (tmp_path / "billing").mkdir()
    (tmp_path / "billing/again").symlink_to(tmp_path / "billing")
    assert read(tmp_path, files, names) == (dict(zip(files, ["billing"] * 3 + ["sales"] * 2, strict=True)), {})


@pytest.mark.parametrize(
    "junk",
    [
        "Inbox/.Junk/cur/2",
        "Inbox/.INBOX.Trash.2026/cur/2",
        "Inbox/2026/Deleted Items/2.eml",
        "Inbox/Papierkorb/2.eml",
        "Inbox/OldSpam/2.eml",
        "Inbox.sbd/Junk",
        ".INBOX.Junk/cur/2",
    ],
)
def test_an_inbox_never_teaches_its_junk(tmp_path, junk):
    names = LabelNames(["ham", "spam"], ["Inbox=ham"])
    assert read(tmp_path, ["Inbox/cur/1", junk], names) == ({"Inbox/cur/1": "ham"}, {"special_folder": 1})


def test_spam_does_not_take_in_what_was_rescued(tmp_path):
    files = ["spam/spam-2026/1.eml", "spam/Not spam/2.eml", "spam/ham/3.eml"]
    assert read(tmp_path, files, LabelNames(["ham", "spam"])) == ({files[0]: "spam"}, {"other_label": 2})


def test_only_labels_match_loosely():
    assert known_name(" Tech\u00a0Support", ["tech_support"], "label") == "tech_support"
    assert known_name("A-b", ["a_b", "a-b"], "label") == "a-b"
    with pytest.raises(NotFoundError):
        known_name("a-b", ["a_b"], "token")
