import re

from reservoir_ebm.reports.cohort.page import render_page

ROW = {
    "recording": "a-1/<b>_c.csv",
    "status": "done",
    "length_s": 9.0,
    "kept_s": 2.0,
    "failure": "",
}


def headings(page):
    return re.findall(r"<th>([^<]+)", page)


def test_a_name_breaks_only_between_its_parts_and_stays_text():
    page = render_page([ROW])
    assert "<span>a-1/</span><span>&lt;b&gt;_<wbr>c.csv</span>" in page
    assert headings(page) == ["length (s)", "kept (s)"]


def test_an_interval_and_a_reason_take_no_column():
    figure = {"pnn50_percent": 0.0, "pnn50_percent_lower": 0.0, "pnn50_percent_upper": 1.5}
    page = render_page([ROW | figure | {"reason": "too short"}])
    assert headings(page) == ["length (s)", "pNN50 (%)"]
    assert "0.0<small>0.0\N{EN DASH}1.5</small>" in page
    assert 'colspan="4">too short' in page
