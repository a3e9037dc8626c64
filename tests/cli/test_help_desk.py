import pytest

from tests.support.messages import lessons, message

LEARN = ("learn", "--classifier", "route")


@pytest.fixture
def site(site, redis_server):
    site.configure(store={"url": redis_server.url}, classifiers={"route": {"labels": ["billing", "tech_support"]}})
    return site


def taught(site):
    return site.json("status")["classifiers"]["route"]["lessons"]


def test_folders_are_labels_and_all_are_checked_first(site):
    files = [".Billing/cur/1", "Tech Support/1.eml", "Old name/new/1", "cur/1", ".Junk/cur/1", ".Trash.Billing/cur/1"]
    for seed, file in enumerate(files):
        site.save(f"desk/{file}", message("billing", seed))
    site.save("desk/tech-support.mbox", b"From desk@example.org Fri Jan  1 09:00:00 2027\n" + message("support", 0))
    (site.folder / "desk/.Unused/cur").mkdir(parents=True)
    learn = (*LEARN, "--folders", site.folder / "desk")
    assert "no label is named 'Old name'; the labels are 'billing', 'tech_support'" in site.failure(*learn)
    assert site.json(*learn, "--skip-unknown", "--dry-run").items() >= {"new": 3, "skipped": 5}.items()
    assert "Drafts: 'Junk'; 'Trash.Billing'" in site.output(*learn, "--map", "old name=Billing")
    assert taught(site) == {"billing": 2, "tech_support": 2}


@pytest.mark.parametrize("count", [2, 30])
def test_rows_are_checked_first_and_the_later_label_stands(site, count):
    rows = "text,team\n" + "".join(f"invoice {at},billing\n" for at in range(count)) + "invoice 0,Tech Support\nhi,\n"
    assert "'sales'" in site.failure(*LEARN, "--csv", site.save("bad.csv", f"{rows}a quote,sales".encode()))
    report = site.json(*LEARN, "--csv", site.save("good.csv", rows.encode()))
    assert report.items() >= {"new": count, "moved": 1, "skipped": 1}.items()
    assert taught(site) == {"billing": count - 1, "tech_support": 1}


def test_a_subject_cannot_add_a_header(site):
    site.output(*LEARN, "--csv", site.save("a.csv", b'subject,text,team\n"Hi\r\nFrom: a@example.org",paid,billing'))
    assert site.json(*LEARN, "billing", "-", stdin=b"Subject: Hi From: a@example.org\n\npaid")["known"] == 1


def test_evaluate_applies_rules_and_reports_each(site):
    with site.config.open("a") as config:
        for name in "zebra", "absent":
            config.write(f'\n[[classifiers.spam.rules]]\nname = "{name}"\nlabel = "spam"\nhas = ["{name}"]\n')
    striped = [(label, f"Subject: zebra {at}\n\nHello".encode()) for at, label in enumerate(["ham", *["spam"] * 3])]
    index = site.index([*lessons(5), *striped])
    report = site.json("evaluate", index, "--model", "textbook")
    figures = {name: (rule["hits"], rule["precision"]["value"]) for name, rule in report["rules"].items()}
    assert figures == {"zebra": (4, 0.75), "absent": (0, None)}
    assert report["confusion"]["ham"]["spam"] == 1
    assert ["zebra", "4", "75.00%"] in [line.split() for line in site.output("evaluate", index).splitlines()]
