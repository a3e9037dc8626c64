import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.config.loading import load_config
from filterd.config.schema import Config
from filterd.engine.scoring.routing import Move, applies, plan_moves, was_routed
from filterd.engine.scoring.verdict import Verdict
from filterd.errors import InvalidInputError
from filterd.mail.message import Envelope

DESK, READER, TEAM = "support@example.org", "reader@example.org", "billing@example.org"
ACTIONS = {"Billing": {"to": TEAM}, "sales": {"subaddress": True}}


def router(recipients=(DESK,), actions=ACTIONS):
    return {"labels": ["billing", "sales", "support"], "recipients": recipients, "actions": actions}


def site(*args, **settings):
    return Config.model_validate({"classifiers": {"route": router(*args)}, **settings})


def envelope(*recipients):
    """A recipient's ORCPT follows it after a space."""
    pairs = [each.partition(" ") for each in recipients]
    return Envelope("", tuple(pair[0] for pair in pairs), tuple(pair[2] for pair in pairs))


def verdicts(**labels):
    return {name: Verdict(label, None, {}) for name, label in ({"spam": "ham"} | labels).items()}


def destinations(config, label, *recipients, **others):
    moves = plan_moves(config, verdicts(route=label, **others), envelope(*recipients))
    return {place: move.address for place, move in moves.items()}


@pytest.mark.parametrize(
    ("listed", "recipient", "expected"),
    [
        (" Support@Example.org", "SUPPORT+eu@example.ORG", True),
        (DESK, f"{READER} {DESK}", True),
        (DESK, READER, False),
        ("support+eu@example.org", DESK, False),
        ("example.org", READER, True),
        ("@example.org", READER, True),
        ("example.org", "reader@lists.example.org", False),
        ("example.org", "root example.org", False),
    ],
)
def test_whose_mail_a_classifier_reads(listed, recipient, expected):
    config = site([listed], {})
    assert applies(config.classifiers.route, envelope(recipient)) is expected
    assert bool(destinations(site([listed]), "billing", recipient)) is expected
    assert applies(config.classifiers.route, Envelope())
    assert applies(config.classifiers.spam, envelope(recipient))
    assert applies(site([], {}).classifiers.route, envelope(recipient))


def test_only_listed_recipients_move():
    assert plan_moves(site(), verdicts(route="billing"), envelope(READER, DESK)) == {1: Move("route/billing", TEAM)}


def test_the_members_of_an_alias_move_even_if_one_is_another_team():
    members = f"{READER} {DESK}", f"{TEAM} {DESK}"
    assert destinations(site(), "billing", *members) == {0: TEAM, 1: TEAM}
    assert destinations(site(), "sales", *members) == {0: "reader+sales@example.org", 1: "billing+sales@example.org"}


def test_what_is_not_routed():
    for label in ("support", "unsure", "unscored"):
        assert not destinations(site(), label, DESK)
    assert not destinations(site(), "billing", DESK, spam="spam")
    assert not destinations(site(shadow=True), "billing", DESK)
    assert not plan_moves(site(), verdicts(), envelope(DESK))


def test_unsure_has_a_fallback_and_unscored_has_none():
    config = site([DESK], {"unsure": {"to": TEAM}})
    assert destinations(config, "unsure", DESK) == {0: TEAM}
    assert not destinations(config, "unscored", DESK)


@pytest.mark.parametrize("recipient", [TEAM, "Billing+eu@example.org", f"{READER} {TEAM}", "support+Sales@example.org"])
@pytest.mark.parametrize("label", ["billing", "sales"])
def test_mail_to_an_actions_own_address_stays(recipient, label):
    assert not destinations(site(["example.org"]), label, recipient)


def test_the_first_classifier_that_acts_wins():
    later = router([DESK, TEAM], {"sales": {"to": READER}})
    config = Config.model_validate({"classifiers": {"route": router(), "area": later}})
    assert destinations(config, "billing", DESK, TEAM, area="sales") == {0: TEAM, 1: READER}
    assert destinations(config, "support", DESK, area="sales") == {0: READER}


@given(st.text('ab+."', max_size=8), st.sampled_from(["billing", "sales"]), st.sampled_from(["billing", "sales"]))
def test_a_moved_copy_never_moves_again(local, first, second):
    config = site(["example.org"])
    [address] = destinations(config, first, f"{local}@example.org").values()
    assert not destinations(config, second, address)


def test_the_mark_counts_only_as_a_header():
    assert was_routed(b"Received: by mx\r\nx-filterd-routed: route/billing\r\n\r\nHello.")
    assert not was_routed(b"Subject: Hello\r\n\r\nX-Filterd-Routed: route/billing\r\n")


SERVER, MAILDIR = "smtp://127.0.0.1:10026", "maildir:Mail"


@pytest.mark.parametrize(
    ("action", "hop", "cause"),
    [
        ('biling = { to = "a@example.org" }', SERVER, "'biling' is neither"),
        ('unscored = { to = "a@example.org" }', SERVER, "'unscored' is neither"),
        ("billing = { subaddress = true }\nBILLING = { subaddress = true }", SERVER, "'BILLING' has two actions"),
        ('billing = { to = "a@example.org", subaddress = true }', SERVER, "billing: an action takes exactly one"),
        ("billing = {}", SERVER, "billing: an action takes exactly one"),
        ('billing = { to = "billing" }', SERVER, "billing.to: 'billing' is not"),
        (r'billing = { to = "a@example.org\r\nDATA" }', SERVER, "is not one plain"),
        (r'billing = { to = "a@example.org\n" }', SERVER, "is not one plain"),
        ('billing = { to = "Support+b@example.org" }', SERVER, "leads back"),
        ('billing = { to = "a@example.org" }', MAILDIR, "needs an smtp://"),
        ('"a@b" = { subaddress = true }', SERVER, "cannot stand in an address"),
        ('billing = { folder = "Billing" }', SERVER, "needs a maildir:"),
        *[(f'billing = {{ folder = "{name}" }}', MAILDIR, "cannot name") for name in (".", "../a", "/a", r"a\n")],
    ],
)
def test_what_cannot_work_is_refused_in_one_line(tmp_path, action, hop, cause):
    file = tmp_path / "filterd.toml"
    file.write_text(f"""
        smtp.next_hop = "{hop}"
        [classifiers.route]
        labels = ["billing", "a@b"]
        recipients = ["{DESK}"]
        [classifiers.route.actions]
        {action}
    """)
    with pytest.raises(InvalidInputError) as refusal:
        load_config(file)
    [line] = str(refusal.value).splitlines()
    assert "classifiers.route.actions" in line and cause in line


@pytest.mark.parametrize("recipients", [[], ["support"], ["*.example.org"], [f"{DESK}, {TEAM}"]])
def test_actions_need_usable_recipients(recipients):
    with pytest.raises(ValueError, match=r"must list its recipients|neither an address nor a domain"):
        site(recipients)
