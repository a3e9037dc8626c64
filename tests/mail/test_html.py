import pytest

from tests.mail.samples import excerpt_of, part


def page(source):
    return excerpt_of(part("text/html", source.encode()))


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("ch<b>e</b><made-up>a</made-up><!-- a > b -->p", "cheap"),
        ("a<br>b<DIV>c</DIV>d<table><tr><td>e<td>f</table>g</br>h<hr>i", "a b c d e f g h i"),
        ("&lt;b&gt; &euro;5&nbsp;&#x41; 1 < 2", "<b> €5 A 1 < 2"),
        ("<title>a</title><STYLE>p{}</STYLE><script>if (a<b) c</script>text", "text"),
        ("<a title=\"a > b\" x='>'>text</a>", "text"),
        ("<!-->a<!--->b<!-- c --!>d<!DOCTYPE e><?f?>", "abd"),
        ("text<!-- never closed", "text"),
        ("<<!---->b>text", "<b>text"),
        ("<textarea><b>text</b></textarea>", "text"),
        ("<head><title>never closed<body>text", "text"),
    ],
)
def test_markup_is_not_text(source, text):
    assert page(source).text == text


@pytest.mark.parametrize(
    "hidden",
    [
        "<span hidden>calm</span>",
        '<div style="DISPLAY : none !important"><p style="color:red">calm</p></div>',
        "<b style='font-size:0px'>calm</b>",
        "<i style=visibility:hidden>calm</i>",
        "<i style='opacity:0.0'>calm</i>",
        "<div style='max-height:0;overflow:hidden'>calm</div>",
        "<div style='position:absolute;left:-9999px'>calm</div>",
        "<font color=#FFFFFF>calm</font>",
        "<span style='display&#58;none'>calm</span>",
        "<style><!-- .Salt {display:none} --></style><span class='a Salt'>calm</span>",
    ],
)
def test_hidden_text_is_dropped_and_noted(hidden):
    excerpt = page(f"che{hidden}ap")
    assert excerpt.text == "cheap"
    assert "hidden-text" in excerpt.structure


@pytest.mark.parametrize(
    "source",
    [
        "<div style='font-size:0'><p style='font-size:14px'>text</p></div>",
        "<p style='font-size:0.9em;opacity:0.5;line-height:0'>text",
        "<p style='display:none;display:block'>text",
        "<p style='font-size:0;font-size:14px'>text",
        "<p hidden style='display:block'>text",
        "<body bgcolor=black><font color=white>text</font>",
        "<style>td {background: navy}</style><p style='color:#fff'>text",
        "<p hidden><p>text",
        "<img hidden>text",
        "<p title='hidden' data-style='display:none'>text",
        "<style>@media print {.a {display:none}}</style><p class=a>text",
        "<style>.a {display:none} p.a {display:block}</style><p class=a>text",
    ],
)
def test_text_that_only_seems_hidden_is_kept(source):
    excerpt = page(source)
    assert excerpt.text == "text"
    assert "hidden-text" not in excerpt.structure


def test_links_come_from_tags_and_text():
    excerpt = page('<A HREF="http://example.org/?a=1&amp;b=2&copy=3">www.example.org</a><img src=cid:a><img src=//a/b>')
    assert excerpt.urls == ("http://example.org/", "//a/b", "www.example.org")


def test_tags_and_attributes_are_structure():
    assert {"text/html", "<font", "size=7"} <= {*page('<FONT Size="7">a</FONT><font size=7>').structure}


@pytest.mark.parametrize(
    "padding",
    [
        "<div>" * 20_000,
        "<!---->" * 20_000,
        "<a " + " ".join(f"a{n}" for n in range(30_000)) + ">",
        "".join(f"<b a={n}>" for n in range(1000)) + "<p>a" * 1000,
        '<img src="data:' + "A" * 1_000_000 + '">',
    ],
    ids=len,
)
def test_a_flood_of_markup_pushes_out_neither_end(padding):
    words = page(f"first {padding} last").text.split()
    assert (words[0], words[-1]) == ("first", "last")
